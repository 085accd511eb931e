// The alarm load, by the measures of ISA-18.2.

import { region } from "../lib/dom.js";
import { count, number, percent } from "../lib/format.js";
import { between, iso, ms } from "../lib/time.js";
import { card, empty, facts, menu, note } from "../lib/widgets.js";
import { alarmLink } from "./episodes.js";

const DAYS = [
  ["", "The whole history"],
  ["1", "Its last day"],
  ["7", "Its last 7 days"],
  ["30", "Its last 30 days"],
];
const DAY_MS = 86_400_000;
const FRESH_MS = 10_000;
const ALARMS_NAMED = 12;

export function reportCard(monitor) {
  const days = menu(DAYS, "", { "aria-label": "Span of the report", onchange: monitor.refresh });
  const body = region({ class: "stack" });
  let asked, load;

  function links(ids, meaning) {
    const named = ids.slice(-ALARMS_NAMED).map((id) => [" ", alarmLink(monitor, id, String(id))]);
    const which = ids.length > ALARMS_NAMED ? ". The last:" : ":";
    return [`${count(ids.length)} ${meaning}`, ids.length > 0 && [which, named]];
  }

  async function update() {
    const { last_time, baseline, rescoring } = monitor.state;
    if (!baseline || !last_time) return body.show(empty("No report", "Nothing is scored yet."));
    // It reads every alarm in its span, so it is not fetched for each new reading.
    const key = [days.value, monitor.changes, !rescoring, Math.floor(Date.now() / FRESH_MS)].join();
    if (key !== asked) {
      const start = days.value ? iso(ms(last_time) - days.value * DAY_MS) : null;
      load = await monitor.get("report", { start });
      asked = key;
    }
    const leading = load.tags.map(({ tag, alarms }) => `${tag} (${count(alarms)})`).join(", ");
    body.show(
      load.start && note(between(load)),
      facts(
        ["Alarms", `${count(load.alarms)}, of which ${count(load.unacknowledged)} unacknowledged`],
        ["Time in alarm", percent(load.time_in_alarm)],
        ["Alarms a day", number(load.alarms_per_day)],
        ["Chattering", links(load.chattering, "opened in quick succession")],
        ["Stale", links(load.stale, "stayed open for over 24 hours")],
        leading && ["Leading tags", leading],
      ),
    );
  }

  return { element: card({ title: "Alarm report", tools: days }, body.element), update };
}
