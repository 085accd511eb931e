// How a monitor stands now.

import { h, region } from "../lib/dom.js";
import { count, number, plural, someOf, times } from "../lib/format.js";
import { ago, ms, stamp } from "../lib/time.js";
import { notices, stat } from "../lib/widgets.js";
import { openNotices } from "./attention.js";
import { faultName, faultText, hasWorsened } from "./faults.js";
import { shelvedNotice } from "./shelving.js";

const STATES = {
  normal: { title: "Normal", tone: "good", detail: "no alarm is open" },
  drift: { title: "Drift", tone: "warn", detail: "a slow move from the baseline" },
  alarm: { title: "Alarm", tone: "bad" },
  off: { title: "Off", tone: "", detail: "not running, or settling after a start" },
  no_data: { title: "No data", tone: "warn", detail: "too many tags are missing" },
  no_baseline: { title: "No baseline", tone: "", detail: "nothing is scored yet" },
};
const WAITING = { title: "Waiting", tone: "", detail: "for a new reading, or a rescore" };
const SILENT_PERIODS = 10;
const LEAST_SILENCE_MS = 30_000;

const standing = ({ state, awaiting_reading }) => (awaiting_reading ? WAITING : STATES[state]);

/** Whether its readings have stopped, so that its state is only that of the newest. */
export const isSilent = ({ last_time, period }) =>
  last_time !== null &&
  Date.now() - ms(last_time) > Math.max(LEAST_SILENCE_MS, SILENT_PERIODS * 1000 * (period ?? 0));

export function stateBadges(state) {
  const { title, tone } = standing(state);
  const badge = (text, kind) => h("span", { class: `badge ${kind}` }, text);
  const isUnseen = state.unacknowledged.length > 0;
  const remark = state.shelved ? badge("Shelved", "warn") : isUnseen && badge("New", `solid ${tone}`);
  return h("span", { class: "row" }, remark, badge(title, tone === "good" && isSilent(state) ? "" : tone));
}

export function statusCards(monitor) {
  const stats = region({ class: "stats" }, "dl");
  const warnings = region({ class: "stack" });
  // The figures change every second, so a screen reader is told only the state.
  const spoken = region({ class: "unseen", role: "status" });

  function update() {
    const { alarm, last, last_time, baseline, tags, seen, shelved } = monitor.state;
    const { title, tone, detail } = standing(monitor.state);
    const silent = isSilent(monitor.state);
    const dated = silent && tone === "good";
    const scored = baseline ? `${count(Object.keys(baseline.sensitivity).length)} scored` : "none scored";
    const inputs = baseline?.inputs.length > 0 && `, ${plural(baseline.inputs.length, "input")}`;
    const verdict = monitor.state.awaiting_reading ? null : last;
    const step = Math.abs(verdict?.score - baseline?.limit) || Infinity;
    const score = verdict?.score != null && `score ${number(verdict.score, 10 * step)}, `;
    const limit = baseline ? `limit ${number(baseline.limit, 10 * step)}` : "no limit yet";
    const isSudden = alarm?.kind === "sudden";
    const cause = isSudden ? faultName(alarm) : dated ? "at the newest reading" : detail;
    stats.show(
      stat("State", title, cause, dated || shelved ? "" : tone),
      stat("Severity", times(verdict?.severity), [score, limit]),
      last_time
        ? stat("Newest reading", ago(last_time), stamp(last_time), silent ? "warn" : "")
        : stat("Newest reading", "–", "none is stored"),
      stat("Tags", count(tags.length), [scored, inputs, `, ${plural(seen, "reading")}`]),
    );
    const worse = isSudden && hasWorsened(alarm) && `, worse at ${stamp(alarm.noticed)}`;
    spoken.show(isSudden ? `${title}: ${faultText(alarm)}` : title, worse);
    warnings.show(
      openNotices(monitor),
      shelved && shelvedNotice(monitor),
      notices(advice(monitor.state, verdict)),
    );
  }

  const parts = [stats, warnings, spoken].map((part) => part.element);
  return { element: h("div", { class: "stack span-12" }, parts), update };
}

function advice({ baseline, last_time, warnings }, verdict) {
  if (!last_time) return [];
  if (!baseline)
    return ["Next: drag over a stretch when all was well, and set it as the baseline."];
  const frozen = verdict?.frozen ?? [];
  const missing = (verdict?.missing ?? []).filter((tag) => !frozen.includes(tag));
  return [
    verdict?.state === "no_baseline" &&
      "Next: send or drop readings from after the baseline. They are scored as they arrive.",
    missing.length > 0 &&
      `Missing from the newest reading: ${someOf(missing)}. Check their source.`,
    frozen.length > 0 && `Stuck at one value: ${someOf(frozen)}. Check the sensors.`,
    verdict?.outside.length > 0 &&
      `Inputs beyond their range in the baseline: ${someOf(verdict.outside)}. The expected values ` +
        "are less sure there, so a small fault may be missed. Add such a stretch to the baseline.",
    ...warnings.filter((warning) => !baseline.warnings.includes(warning)), // Its card has those.
  ].filter(Boolean);
}
