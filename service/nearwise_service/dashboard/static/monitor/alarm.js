// One alarm in full: its name, the tags behind it, and the past episodes that it resembles.

import { causeBadge, causesOf } from "../fleet/causes.js";
import { h, region } from "../lib/dom.js";
import { number, percent, plural, times } from "../lib/format.js";
import { between, isLocal, stamp } from "../lib/time.js";
import { bar, button, empty, facts, note, table } from "../lib/widgets.js";
import { acknowledgement } from "./alarms.js";
import { bandText } from "./bands.js";
import { alarmLink, similarEpisodes, stretchLink } from "./episodes.js";
import { alarmTitle, faultName, hasWorsened } from "./faults.js";
import { labelFault, labelTools } from "./labels.js";
import { markNormal } from "./marks.js";

const SEARCH_MS = { open: 10_000, closed: 60_000 };
const REASONS = {
  recovered: "The score came back under the limit.",
  gap: "The readings stopped for a while, so the fault may have gone on.",
  missing: "Its leading tag went missing or stuck, so the fault may have gone on.",
  off: "The process stopped.",
  baseline: "The baseline was fitted again.",
  restart: "Readings were deleted.",
  rescore: "The history was rescored.",
  accepted: "The drift was accepted as normal.",
};

export function alarmCard(monitor) {
  const details = region({ class: "stack" });
  const similar = region({ class: "scroll stack" });
  const parts = [details.element, similar.element];
  const element = h("section", { class: "card span-6", "aria-label": "Alarm details" }, parts);
  let searched = {};
  let searching = false;

  function header(alarm) {
    const { start, end, severity } = alarm;
    const when = end ? between(alarm) : `Open since ${stamp(start)}`;
    const title = h("h2", {}, `${alarmTitle(alarm)}: `, faultName(alarm));
    const release = { class: "small quiet", title: "Show the open alarm, or else the list's first" };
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
    // An open alarm goes on after this button is drawn.
    const find = () => {
      const { start, end } = monitor.alarm;
      monitor.search({ start, end: end ?? monitor.state.last_time });
    };
    const finder = button("Search the history", find, { class: "small" });
    return h("div", { class: "row" }, acknowledgement(monitor, alarm, "primary"), tools, finder);
  }

  function circumstances(alarm) {
    const { kind, fault, candidates, reason, follows, superseded, shelved, notices, noticed } = alarm;
    const lastNotice = stretchLink(monitor, { start: noticed, end: noticed }, stamp(noticed));
    // The only taught fault has the whole share, whatever the alarm.
    const named = ({ label, share }) => (candidates.length > 1 ? `${label} ${percent(share)}` : label);
    const likeliest = candidates.map(named).join(", ");
    const doubt = fault === "unknown" && ", but too unlike to be given a name";
    return facts(
      kind === "drift" && ["Drift", "These tags have crept away from the baseline."],
      hasWorsened(alarm) && ["Got worse", `${plural(notices - 1, "time")}, last at `, lastNotice],
      likeliest && ["Most like", h("span", { class: "guess" }, likeliest), doubt],
      alarm.learned_on.length > 0 && [
        "Learned on",
        h("div", { class: "row" }, alarm.learned_on.map((name) => h("a", { href: `#/monitors/${name}` }, name))),
      ],
      follows && ["Follows", alarmLink(monitor, follows), ", which a gap in the readings closed."],
      reason && ["Closed", REASONS[reason]],
      superseded && ["Superseded", "A rescore found no alarm here. A person's word on it is kept."],
      shelved && ["Shelved", "It opened while the monitor was shelved, and was not announced."],
    );
  }

  function blamed({ tags }) {
    const most = Math.max(...tags.map(({ share }) => share));
    const under = (text) => text && h("small", {}, text);
    const rows = tags.map(({ tag, value, time, expected, usual, share }) => {
      const step = leastMove(value, expected, usual);
      const when = time && stretchLink(monitor, { start: time, end: time }, stamp(time));
      const range = usual && usual.low < usual.high && bandText(usual, step);
      return [
        tag,
        [number(value, step), under(when)],
        number(expected, step),
        [number(usual?.value, step), under(range)],
        bar(share, most),
      ];
    });
    const columns = ["Tag", "#At worst", "#Expected", "#Usual", "#Share"];
    return h("div", { class: "scroll blamed" }, table(columns, rows));
  }

  /** A search is costly, so one runs at a time, and only when its answer may differ. */
  async function search() {
    if (!monitor.alarm || monitor.signal.aborted) return;
    const { id, start, end } = monitor.alarm;
    const age = Math.floor(Date.now() / (end ? SEARCH_MS.closed : SEARCH_MS.open));
    const key = JSON.stringify([id, start, end, age, monitor.edition(), isLocal()]);
    if (id !== searched.id) {
      searched = { id };
      similar.show(note("Looking for similar episodes…"));
    }
    if (searching || key === searched.key || monitor.state.rescoring) return;
    searching = true;
    const lookups = [commonCause(monitor, monitor.alarm), similarEpisodes(monitor, id)];
    const found = await Promise.all(lookups).catch(() => null);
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

async function commonCause({ fleet, state }, { id, start }) {
  const causes = await causesOf(fleet ? [{ monitor: state.name, id, start }] : []);
  const advice = " Half of the fleet alarmed at once. Look first at what the units share.";
  return causes.size > 0 && h("p", {}, causeBadge(), advice);
}

/** The smallest difference that a tag's figures must show. One far under its range is noise. */
function leastMove(value, expected, usual) {
  const width = usual ? usual.high - usual.low : 0;
  const gap = Math.max(Math.abs(value - expected), width / 10);
  return Math.min(gap || Infinity, width || Infinity);
}
