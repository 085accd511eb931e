// The baseline: what it holds and can see, and the ways to change it, each with a preview.

import { dialog, report } from "../lib/dialog.js";
import { h, region } from "../lib/dom.js";
import { count, number, percent, plural, someOf, times } from "../lib/format.js";
import { between, ms, stamp } from "../lib/time.js";
import { button, card, choice, empty, facts, fold, note, notices, table } from "../lib/widgets.js";
import { bandText, ofTag } from "./bands.js";
import { stretchLink } from "./episodes.js";
import { alarmLength, leadingTags } from "./faults.js";
import { markNormal } from "./marks.js";

const TREATED = {
  inputs: "Inputs",
  drifting: "Drifting tags",
  constant: "Constant tags",
  ignored: "Ignored tags",
};
const EXCURSION_COLUMNS = ["Start", "#Readings", "Tags"];

const excursionCells = ({ rows, tags }) => [count(rows), someOf(tags)];
const longTable = (columns, rows) => h("div", { class: "scroll short" }, table(columns, rows));

export function baselineCard(monitor) {
  const body = region({ class: "stack" });
  const tool = (text, name, act) =>
    button(text, act, { class: "small quiet write", "aria-label": name });
  let earlier = [];
  let listed;

  function rangeLine(range, index, ranges) {
    const remove = () =>
      confirmBaseline(monitor, {
        title: `Remove ${between(range)} from the baseline`,
        action: "Remove",
        request: () => ["DELETE", ["baseline", "ranges", index]],
      });
    const remover = ranges.length > 1 && tool("Remove", `Remove range ${index + 1}`, remove);
    return h("div", { class: "spread" }, stretchLink(monitor, range), remover);
  }

  function excursionTable(excursions) {
    const isMarked = ({ start, end }) =>
      monitor.labels.some(
        (mark) => mark.normal && ms(mark.start) <= ms(start) && ms(mark.end) >= ms(end),
      );
    const mark = (some) => markNormal(monitor, ...some.map(({ start, end }) => ({ start, end })));
    const line = (excursion) => {
      const name = `Mark the excursion of ${stamp(excursion.start)} as normal`;
      return [
        stretchLink(monitor, excursion, stamp(excursion.start)),
        ...excursionCells(excursion),
        isMarked(excursion)
          ? note("Marked normal")
          : tool("Mark as normal", name, () => mark([excursion])),
      ];
    };
    const rest = excursions.filter((excursion) => !isMarked(excursion));
    const markRest = button(`Mark these ${rest.length} as normal`, () => mark(rest), {
      class: "small write",
    });
    return [
      longTable([...EXCURSION_COLUMNS, "#"], excursions.map(line)),
      rest.length > 1 && h("div", { class: "row end" }, markRest),
    ];
  }

  function earlierLine({ id, time, ranges, rows, limit }) {
    const again = () =>
      confirmBaseline(monitor, {
        title: "Set an earlier baseline again",
        intro: h("p", {}, `It has ${someOf(ranges.map(between))}, and replaces the present one.`),
        request: () => ["PUT", "baseline", { id }],
      });
    return [
      time ? stamp(time) : "–",
      someOf(ranges.map(between)),
      count(rows),
      number(limit),
      tool("Set again", `Set baseline ${id} again`, again),
    ];
  }

  async function update() {
    const { baseline } = monitor.state;
    if (!baseline) {
      return body.show(empty("No baseline", "Drag over a normal stretch of the chart to set one."));
    }
    if (listed !== baseline.id) {
      earlier = (await monitor.get("baselines")).baselines.filter(({ current }) => !current);
      listed = baseline.id;
    }
    const columns = ["Set at", "Ranges", "#Readings", "#Limit", "#"];
    body.show(
      facts(
        ["Ranges", baseline.ranges.map(rangeLine)],
        ["Readings", count(baseline.rows)],
        ["Limit", number(baseline.limit)],
        ...treatments(baseline),
      ),
      findings(baseline, excursionTable),
      earlier.length > 0 && fold("Earlier baselines", longTable(columns, earlier.map(earlierLine))),
    );
  }

  const about = "Normal running. It stays as it is until someone sets another.";
  return { element: card({ title: "Baseline", about, span: 6 }, body.element), update };
}

const treatments = (baseline) =>
  Object.entries(TREATED)
    .filter(([key]) => baseline[key].length > 0)
    .map(([key, title]) => [title, someOf(baseline[key])]);

/** What the fit found. `excursionTable` draws its excursions. */
function findings({ warnings, bands, sensitivity, modes, excursions }, excursionTable) {
  const shifts = Object.entries(sensitivity).map(([tag, shift]) => [
    tag,
    bandText(ofTag(bands, tag)),
    shift === null ? "none would" : `± ${number(shift)}`,
  ]);
  const modeColumns = modes.map(({ rows }, at) => `#Mode ${at + 1}: ${plural(rows, "reading")}`);
  const modeRows = Object.keys(bands).map((tag) => [
    tag,
    ...modes.map((mode) => bandText(ofTag(mode.bands, tag))),
  ]);
  return [
    notices(warnings),
    shifts.length > 0 &&
      fold(
        "Sensitivity of each tag",
        note(
          "How far a tag must move, and stay, to open an alarm, even if the tags that follow it " +
            "move too. It allows for the marks. A smaller fault may be missed.",
        ),
        longTable(["Tag", "#Usual range", "#Shift that alarms"], shifts),
      ),
    modes.length > 1 &&
      fold(plural(modes.length, "operating mode"), longTable(["Tag", ...modeColumns], modeRows)),
    excursions.length > 0 &&
      fold(
        plural(excursions.length, "excursion"),
        note("These were unlike the rest, and are left out. Their like will alarm, unless marked."),
        excursionTable(excursions),
      ),
  ];
}

/** Make a range the baseline, or a part of it. The user must say which, if there is one already. */
export function setBaseline(monitor, range) {
  const present = monitor.state.baseline;
  const intro = [h("p", {}, `The readings from ${between(range)} will stand for normal running.`)];
  const title = "Set the baseline";
  const alone = ["PUT", "baseline", { ranges: [range] }];
  if (!present) return confirmBaseline(monitor, { title, intro, request: () => alone });

  const added = ["PUT", "baseline", { id: present.id, ranges: [range] }];
  const ranges = present.ranges.length > 1 ? `${present.ranges.length} ranges` : "range";
  let request;
  const option = (text, about, meant) =>
    choice(text, about, { name: "ranges", required: true, oninput: () => (request = meant) });
  const options = [
    option("Add to the baseline", `Keeps its present ${ranges}`, added),
    option("Replace the baseline", `Drops its present ${ranges}`, alone),
  ];
  intro.push(h("div", { class: "fields", role: "radiogroup", "aria-label": title }, options));
  return confirmBaseline(monitor, { title, intro, request: () => request });
}

/**
 * Show what a change would do, and make it if the user agrees.
 *
 * `request()` gives its method, path and body, or nothing until the user has chosen in `intro`.
 */
async function confirmBaseline(monitor, { title, action = "Set baseline", intro, request }) {
  const outcome = region({ class: "stack", role: "region", "aria-label": "Preview" });
  let previews = 0;

  async function preview() {
    if (!request()) return;
    const mine = ++previews;
    outcome.show(note("Fitting it, and trying it on the history…"));
    const shown = await Promise.all([monitor.preview(...request()), monitor.get("report")]).then(
      ([baseline, load]) => comparison(monitor.state.baseline, load, baseline),
      (error) => notices([error.message]),
    );
    if (mine === previews) outcome.show(shown);
  }

  preview();
  const baseline = await dialog({
    title,
    action,
    wide: true,
    content: [h("div", { class: "stack", onchange: preview }, intro), outcome.element],
    submit: () => monitor.change(...request()),
  });
  if (!baseline) return false;
  const { rows, judged, warnings } = baseline;
  const scored = judged ? [`Scoring ${plural(judged, "later reading")} against it.`] : [];
  const unseen = warnings.filter((warning) => !outcome.element.textContent.includes(warning));
  report(`The baseline has ${plural(rows, "reading")}`, scored, unseen);
  return true;
}

/** A previewed baseline beside the `present` one, if any, whose alarm report is `load`. */
function comparison(present, load, baseline) {
  const { history } = baseline;
  const figures = (name, { ranges, rows, limit, modes, excursions }, alarms, inAlarm, inDrift) => [
    name,
    ...[ranges.length, rows].map(count),
    number(limit),
    ...[modes.length, excursions.length, alarms].map(count),
    ...[inAlarm, inDrift].map(percent),
  ];
  const rows = [
    present && figures("Now", present, load.alarms + load.drifts, load.time_in_alarm),
    figures("Would be", baseline, history.count, history.in_alarm, history.in_drift),
  ];
  const columns = ["", "#Ranges", "#Readings", "#Limit", "#Modes", "#Excursions", "#Alarms"];
  const alarms = history.alarms.map((alarm) => [
    stamp(alarm.start),
    [alarm.kind === "drift" && "Drift: ", leadingTags(alarm)],
    times(alarm.severity),
    alarmLength(alarm),
  ]);
  const excursionLine = (excursion) => [stamp(excursion.start), ...excursionCells(excursion)];
  return [
    longTable([...columns, "#In alarm", "#In drift"], rows.filter(Boolean)),
    history.readings > 0 && strip(history, baseline.ranges),
    facts(...treatments(baseline)),
    findings(baseline, (excursions) => longTable(EXCURSION_COLUMNS, excursions.map(excursionLine))),
    alarms.length > 0 &&
      fold(
        alarms.length < history.count ? `The ${alarms.length} most severe alarms` : "The alarms",
        longTable(["Start", "Tags", "#Severity", "#Length"], alarms),
      ),
    present
      ? note("An open alarm closes. Past scores and alarms change when you rescore.")
      : note(`It judges the ${plural(history.readings, "reading")} after it, and all that follow.`),
  ];
}

/** The history as a bar: the baseline's ranges in green, drifts in amber and alarms in red. */
function strip(history, ranges) {
  const start = Math.min(...[history, ...ranges].map((span) => ms(span.start)));
  const end = Math.max(...[history, ...ranges].map((span) => ms(span.end)));
  const ofKind = (kind) => history.alarms.filter((alarm) => alarm.kind === kind);
  const share = (time) => (100 * (ms(time) - start)) / (end - start);
  const block = (tone) => (stretch) => {
    const style = { left: `${share(stretch.start)}%`, right: `${100 - share(stretch.end ?? end)}%` };
    return h("span", { class: tone, style });
  };
  const blocks = [
    ranges.map(block("good")),
    ofKind("drift").map(block("warn")),
    ofKind("sudden").map(block("bad")),
  ];
  return h(
    "div",
    {},
    h("div", { class: "strip", role: "img", "aria-label": "The alarms in time" }, blocks),
    h("div", { class: "spread" }, h("small", {}, stamp(start)), h("small", {}, stamp(end))),
  );
}
