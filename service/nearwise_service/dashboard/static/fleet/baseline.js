// Setting every unit's baseline at once, after a preview.

import { dialog, report } from "../lib/dialog.js";
import { h, region } from "../lib/dom.js";
import { count, percent, plural, someOf } from "../lib/format.js";
import { between } from "../lib/time.js";
import { fold, note, notices, table } from "../lib/widgets.js";

/** A sentence for each reason why units were left as they were. */
export function failures(failed) {
  const sentence = ([error, units]) => `Not done for ${someOf(units.map(({ asset }) => asset))}. ${error}`;
  return [...Map.groupBy(failed, ({ error }) => error)].map(sentence);
}

export async function setBaselines(fleet, range) {
  const body = { ranges: [range] };
  const isReplacing = fleet.state.members.some(({ state }) => state !== "no_baseline");
  const outcome = region({ class: "stack", role: "region", "aria-label": "Preview" });
  outcome.show(note("Fitting each unit, and trying it on its history…"));
  fleet.preview("PUT", "baseline", body).then(
    (preview) => outcome.show(previewed(preview)),
    (error) => outcome.show(notices([error.message])),
  );
  const answer = await dialog({
    title: "Set the baselines",
    action: "Set baselines",
    wide: true,
    content: [
      h("p", {}, `Each unit's own readings from ${between(range)} will stand for its normal running.`),
      isReplacing && note("This replaces the present baselines. Past alarms change when you rescore."),
      outcome.element,
    ],
    submit: () => fleet.change("PUT", "baseline", body),
  });
  if (!answer) return false;
  report(`Set ${plural(answer.members.length, "baseline")}`, [], failures(answer.failed));
  return true;
}

/** The units that would be most in alarm come first, since their baselines are the doubtful ones. */
function previewed({ members, failed }) {
  const inAlarm = ({ baseline }) => baseline.history.in_alarm;
  const line = ({ asset, baseline: { rows, excursions, history } }) => [
    asset,
    ...[rows, excursions.length, history.count].map(count),
    ...[history.in_alarm, history.in_drift].map(percent),
  ];
  const lines = members.toSorted((a, b) => inAlarm(b) - inAlarm(a)).map(line);
  const columns = ["Unit", "#Readings", "#Excursions", "#Alarms", "#In alarm", "#In drift"];
  const warnings = members.flatMap(({ asset, baseline }) =>
    baseline.warnings.map((warning) => `${asset}: ${warning}`),
  );
  return [
    notices(failures(failed)),
    lines.length > 0 && h("div", { class: "scroll short" }, table(columns, lines)),
    warnings.length > 0 && fold(plural(warnings.length, "warning"), warnings.map((text) => note(text))),
  ];
}
