// One alarm in full: its name, the tags behind it, and the past episodes that it resembles.

import { h, region } from "../lib/dom.js";
import { number, percent, times } from "../lib/format.js";
import { between, isLocal, stamp } from "../lib/time.js";
import { bar, button, empty, facts, note, table } from "../lib/widgets.js";
import { acknowledgement } from "./alarms.js";
import { bandText } from "./bands.js";
import { alarmLink, similarEpisodes, stretchLink } from "./episodes.js";
import { faultName } from "./faults.js";
import { labelFault, labelTools, markNormal } from "./labels.js";

const OPEN_SEARCH_MS = 10_000;
const REASONS = {
  recovered: "The score came back under the limit.",
  gap: "The readings stopped for a while, so the fault may have gone on.",
  off: "The process stopped.",
  baseline: "The baseline was fitted again.",
  restart: "Readings were deleted.",
  rescore: "The history was rescored.",
};

export function alarmCard(monitor) {
  const details = region({ class: "stack" });
  const similar = region({ class: "scroll" });
  const parts = [details.element, similar.element];
  const element = h("section", { class: "card span-6", "aria-label": "Alarm details" }, parts);
  let searched = {};
  let searching = false;

  function header(alarm) {
    const { id, start, end, severity } = alarm;
    const when = end ? between(alarm) : `Open since ${stamp(start)}`;
    const title = h("h2", {}, `Alarm ${id}: `, faultName(alarm));
    const release = { class: "small quiet", title: "Show whichever alarm heads the list" };
    return h(
      "header",
      { class: "spread" },
      h("div", {}, title, note(when, severity && `. At worst ${times(severity)} the limit.`)),
      monitor.chosen !== null && button("Follow the list", () => monitor.inspect(null), release),
    );
  }

  function actions(alarm) {
    const { id, fault, label_id } = alarm;
    const given = monitor.labels.find((label) => label.id === label_id);
    const guess = fault === "unknown" ? "" : fault;
    const teaching = (text, name, act) =>
      button(text, act, { class: "small write", "aria-label": name });
    const tools = given
      ? labelTools(monitor, given, { spelled: true })
      : [
          teaching("Label", `Label alarm ${id}`, () => labelFault(monitor, { alarm: id }, guess)),
          teaching("Mark as normal", `Mark alarm ${id} as normal`, () =>
            markNormal(monitor, { alarm: id }),
          ),
        ];
    return h("div", { class: "row" }, acknowledgement(monitor, alarm, "primary"), tools);
  }

  function circumstances({ fault, candidates, reason, follows, superseded, shelved }) {
    const likeliest = candidates.map(({ label, share }) => `${label} ${percent(share)}`).join(", ");
    const doubt = fault === "unknown" && ", but too unlike to be given a name";
    return facts(
      likeliest && ["Most like", h("span", { class: "guess" }, likeliest), doubt],
      follows && ["Follows", alarmLink(monitor, follows), ", which a gap in the readings closed."],
      reason && ["Closed", REASONS[reason]],
      superseded && ["Superseded", "A rescore found no alarm here. A person's word on it is kept."],
      shelved && ["Shelved", "It opened while the monitor was shelved, and was not announced."],
    );
  }

  function blamed({ tags }) {
    const most = Math.max(...tags.map(({ share }) => share));
    const under = (text) => text && h("small", {}, text);
    const rows = tags.map(({ tag, value, time, expected, usual, share }) => [
      tag,
      [number(value), under(time && stretchLink(monitor, { start: time, end: time }, stamp(time)))],
      number(expected),
      [number(usual?.value), under(usual && usual.low < usual.high && bandText(usual))],
      bar(share, most),
    ]);
    const columns = ["Tag", "#At worst", "#Expected", "#Usual", "#Share"];
    return h("div", { class: "scroll blamed" }, table(columns, rows));
  }

  /** A search is costly, so one runs at a time, and only when its answer may differ. */
  async function search() {
    if (!monitor.alarm || monitor.signal.aborted) return;
    const { id, end } = monitor.alarm;
    const progress = end ?? Math.floor(Date.now() / OPEN_SEARCH_MS);
    const key = JSON.stringify([id, progress, monitor.state.version, monitor.labels, isLocal()]);
    if (id !== searched.id) {
      searched = { id };
      similar.show(note("Looking for similar episodes…"));
    }
    if (searching || key === searched.key) return;
    searching = true;
    const found = await similarEpisodes(monitor, { alarm: id }).catch(() => null);
    searching = false;
    if (id !== searched.id) return search();
    if (!found) return; // The page reports the outage, and its next refresh tries again.
    searched.key = key;
    similar.show(found);
  }

  function update() {
    const { alarm } = monitor;
    if (alarm) {
      details.show(header(alarm), actions(alarm), circumstances(alarm), blamed(alarm));
      search();
    } else {
      searched = {};
      similar.show();
      details.show(empty("No alarm to show", "An alarm's tags and similar episodes appear here."));
    }
  }

  return { element, update };
}
