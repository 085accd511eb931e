// The alarm load, by the measures of ISA-18.2.

import { region } from "../lib/dom.js";
import { count, number, percent } from "../lib/format.js";
import { between } from "../lib/time.js";
import { card, empty, facts, note } from "../lib/widgets.js";
import { alarmLink } from "./episodes.js";
import { recentReport } from "./recent.js";

const FRESH_MS = 10_000;
const ALARMS_NAMED = 12;

export function reportCard(monitor) {
  const recent = recentReport(monitor, "report", { freshMs: FRESH_MS });
  const body = region({ class: "stack" });

  function links(ids, meaning) {
    const named = ids.slice(-ALARMS_NAMED).map((id) => [" ", alarmLink(monitor, id, String(id))]);
    const which = ids.length > ALARMS_NAMED ? ". The last:" : ":";
    return [`${count(ids.length)} ${meaning}`, ids.length > 0 && [which, named]];
  }

  async function update() {
    const { last_time, baseline } = monitor.state;
    if (!baseline || !last_time) return body.show(empty("No report", "Nothing is scored yet."));
    const load = await recent.get();
    const leading = load.tags.map(({ tag, alarms }) => `${tag} (${count(alarms)})`).join(", ");
    body.show(
      load.start && note(between(load)),
      facts(
        ["Alarms", `${count(load.alarms)}, of which ${count(load.unacknowledged)} unacknowledged`],
        ["Drifts", `${count(load.drifts)}, which the other figures leave out`],
        ["Time in alarm", percent(load.time_in_alarm)],
        ["Alarms a day", number(load.alarms_per_day)],
        ["Chattering", links(load.chattering, "opened in quick succession")],
        ["Stale", links(load.stale, "stayed open for over 24 hours")],
        leading && ["Leading tags", leading],
      ),
    );
  }

  const element = card({ title: "Alarm report", tools: recent.menu, span: 6 }, body.element);
  return { element, update };
}
