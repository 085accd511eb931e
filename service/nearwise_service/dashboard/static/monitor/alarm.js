// One alarm in full: the tags behind it, and the past episodes that it resembles.

import { h, region } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { between, isLocal, stamp } from "../lib/time.js";
import { bar, button, empty, scrolling, table } from "../lib/widgets.js";
import { acknowledgement } from "./alarms.js";
import { similarEpisodes } from "./episodes.js";
import { faultOf } from "./status.js";

const OPEN_SEARCH_MS = 10_000;

export function alarmCard(monitor) {
  const details = region({ class: "stack" });
  const similar = region({ class: "scroll" });
  const parts = [details.element, similar.element];
  const element = h("section", { class: "card span-6", "aria-label": "Alarm details" }, parts);
  let searched = null;

  function header(alarm) {
    const { id, start, end, peak, label, fault } = alarm;
    const when = end ? between(alarm) : `Open since ${stamp(start)}`;
    const suggestion = label ?? (fault === "unknown" ? "" : fault);
    const name = () => monitor.label({ alarm: id }, `Label alarm ${id}`, suggestion);
    return h(
      "header",
      { class: "spread" },
      h(
        "div",
        {},
        h("h2", {}, `Alarm ${id}: ${faultOf(alarm)}`),
        h("p", { class: "muted" }, `${when}. Peak ${number(peak)}.`),
      ),
      h(
        "div",
        { class: "row" },
        label === null &&
          button("Label", name, { class: "small write", "aria-label": `Label alarm ${id}` }),
        acknowledgement(monitor, alarm, "primary"),
      ),
    );
  }

  async function update() {
    const { alarm, state, labels } = monitor;
    if (!alarm) {
      searched = null;
      similar.show();
      return details.show(
        empty("No alarm to show", "An alarm's tags and similar episodes appear here."),
      );
    }
    const most = Math.max(...alarm.tags.map(({ share }) => share));
    const tags = alarm.tags.map(({ tag, value, expected, share }) => [
      tag,
      number(value),
      number(expected),
      bar(share, most),
    ]);
    const columns = ["Tag", "#At worst", "#Expected", "#Share"];
    details.show(header(alarm), scrolling(table(columns, tags)));

    // A search is costly, so it is repeated only when its answer may differ.
    const progress = alarm.end ?? Math.floor(Date.now() / OPEN_SEARCH_MS);
    const search = JSON.stringify([alarm.id, progress, state.version, labels, isLocal()]);
    if (search === searched) return;
    searched = search;
    similar.show(await similarEpisodes(monitor, { alarm: alarm.id }));
  }

  return { element, update };
}
