// How a monitor stands now.

import { h, region } from "../lib/dom.js";
import { count, number, plural } from "../lib/format.js";
import { ago, ms, stamp } from "../lib/time.js";
import { notices, stat } from "../lib/widgets.js";

const STATES = {
  normal: { title: "Normal", tone: "good", detail: "no alarm is open" },
  alarm: { title: "Alarm", tone: "bad" },
  no_data: { title: "No data", tone: "warn", detail: "too many tags are missing" },
  no_baseline: { title: "No baseline", tone: "", detail: "nothing is scored yet" },
};
const SILENT_PERIODS = 10;
const LEAST_SILENCE_MS = 30_000;
const TAGS_NAMED = 8;

export const stateBadge = (state) =>
  h("span", { class: `badge ${STATES[state].tone}` }, STATES[state].title);

/** What a person called an alarm, or else the monitor. */
export const faultOf = ({ label, fault }) =>
  label ?? (fault === null || fault === "unknown" ? "unknown fault" : fault);

export function statusCards(monitor) {
  const stats = region({ class: "stats" }, "dl");
  const warnings = region({ class: "stack" });
  // The figures change every second, so a screen reader is told only the state.
  const spoken = region({ class: "unseen", role: "status" });

  function update() {
    const { state, alarm, last, last_time, baseline, period, tags, seen } = monitor.state;
    const { title, tone, detail } = STATES[state];
    const patience = Math.max(LEAST_SILENCE_MS, SILENT_PERIODS * 1000 * (period ?? 0));
    const silent = last_time !== null && Date.now() - ms(last_time) > patience;
    const scored = baseline ? `${count(baseline.tags.length)} scored` : "none scored";
    const limit = baseline ? `limit ${number(baseline.limit)}` : "no limit yet";
    const cause = alarm
      ? faultOf(alarm)
      : (silent && baseline && "at the newest reading") || detail;
    stats.show(
      stat("State", title, cause, silent && tone === "good" ? "" : tone),
      stat("Score", number(last?.score), limit),
      last_time
        ? stat("Newest reading", ago(last_time), stamp(last_time), silent ? "warn" : "")
        : stat("Newest reading", "–", "none is stored"),
      stat("Tags", count(tags.length), `${scored}, ${plural(seen, "reading")}`),
    );
    spoken.show(alarm ? `${title}: ${faultOf(alarm)}` : title);
    warnings.show(notices(advice(monitor.state)));
  }

  const parts = [stats, warnings, spoken].map((part) => part.element);
  return { element: h("div", { class: "stack span-12" }, parts), update };
}

export function someOf(tags) {
  const rest = tags.length - TAGS_NAMED;
  return tags.slice(0, TAGS_NAMED).join(", ") + (rest > 0 ? ` and ${count(rest)} more` : "");
}

function advice({ baseline, last, last_time }) {
  if (!last_time) return [];
  if (!baseline)
    return ["Next: drag over a stretch when all was well, and set it as the baseline."];
  const frozen = last?.frozen ?? [];
  const missing = (last?.missing ?? []).filter((tag) => !frozen.includes(tag));
  return [
    last?.state === "no_baseline" &&
      "Next: send or drop readings from after the baseline. They are scored as they arrive.",
    missing.length > 0 &&
      `Missing from the newest reading: ${someOf(missing)}. Check their source.`,
    frozen.length > 0 && `Stuck at one value, so not scored: ${someOf(frozen)}. Check the sensors.`,
  ].filter(Boolean);
}
