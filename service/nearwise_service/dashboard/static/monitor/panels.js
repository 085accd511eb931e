// What each panel of a monitor's chart draws: the severity, the score, or one tag.

import { color, plain } from "../lib/chart.js";
import { digitsFor, magnitude, times } from "../lib/format.js";
import { ms, wall } from "../lib/time.js";
import { bandText, ofTag } from "./bands.js";
import { hasWorsened } from "./faults.js";

const PIXELS = { severity: 110, score: 56, tag: 80, loneTag: 120 };
const GAP_STEPS = 10;
const THINNED_GAP_SHARE = 0.02; // Thinned readings are unevenly spaced, by up to this of the window.
const FEW_POINTS = 50;
const LEAST_SEVERITY = 0.1;
// A tag that one of these has nothing for, such as an input, is drawn by its values.
const TAG_PANELS = { values: valuePanel, residuals: residualPanel, drift: driftPanel };

/**
 * Each has a `title`, a `height` and `traces`. It may have a `remark` for its corner, settings of
 * its `axis`, a `band` to shade, a `level` to rule, `flags` at times, and a `worst` reading to ring.
 */
export function panels(view) {
  const { state, range, readings, thinned, tags, showing } = view;
  const points = withGaps(readings, thinned ? THINNED_GAP_SHARE * (range.end - range.start) : 0);
  const scored = state.baseline || tags.length === 0;
  return [
    ...(scored ? [severityPanel(points, view), scorePanel(points)] : []),
    ...tags.map((tag) => TAG_PANELS[showing](tag, points, view) ?? valuePanel(tag, points, view)),
  ];
}

function line(name, points, value, tone, style) {
  return {
    name: plain(name),
    x: points.map((point) => wall(point.time)),
    y: points.map((point) => (typeof value(point) === "number" ? value(point) : null)),
    mode: points.length < FEW_POINTS ? "lines+markers" : "lines",
    marker: { size: 4 },
    line: { color: color(tone), width: 1.25, ...style },
  };
}

function severityPanel(points, { readings, alarms }) {
  const trace = line("severity", points, (point) => point.severity, "accent", { width: 1.5 });
  const top = Math.max(2, ...trace.y);
  const stride = Math.ceil((magnitude(top) + 1) / 4);
  const ticks = Array.from({ length: 5 }, (_, step) => 10 ** (step * stride));
  // Thinning may have dropped a reading that gave a notice, but an alarm knows its last.
  const worse = new Set([
    ...readings.filter(({ notice }) => notice === "worse").map(({ time }) => time),
    ...alarms.filter(hasWorsened).map(({ noticed }) => noticed),
  ]);
  return {
    title: "Severity",
    remark: worse.size > 0 ? "▼ got worse; 1× is the limit" : "1× is the limit",
    height: PIXELS.severity,
    traces: [trace],
    level: 1,
    flags: [...worse],
    axis: {
      type: "log",
      range: [Math.log10(LEAST_SEVERITY), Math.log10(top) * 1.15 + 0.1],
      tickvals: [LEAST_SEVERITY, ...ticks],
      ticktext: [LEAST_SEVERITY, ...ticks].map((tick) => (tick === 1 ? "1×" : times(tick))),
      hoverformat: ",.3~r",
    },
  };
}

function scorePanel(points) {
  const score = line("score", points, (point) => point.score, "accent");
  const limit = line("limit", points, (point) => point.limit, "bad", { dash: "dash", shape: "hv" });
  return {
    title: "Score",
    remark: "stops at twice the limit",
    height: PIXELS.score,
    traces: [score, { ...limit, mode: "lines" }],
    axis: { rangemode: "tozero", nticks: 3, hoverformat: ",.4~r" },
  };
}

function valuePanel(tag, points, { state: { baseline }, alarm }) {
  const band = ofTag(baseline?.bands, tag);
  const isInput = baseline?.inputs.includes(tag);
  const present = holding(tag, points);
  const actual = line(tag, present, (point) => ofTag(point.values, tag), "trend");
  const expected = line("expected", present, (point) => ofTag(point.expected, tag), "expected");
  const isExpected = !isInput && expected.y.some((value) => value !== null);
  const values = actual.y.filter((value) => value !== null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const step = Math.min(high - low, (band && band.high - band.low) || Infinity) / 10;
  const digits = values.length > 0 ? digitsFor(Math.max(-low, high), step) : 4;
  return {
    title: isInput ? `${tag} (input)` : tag,
    remark: band && `usual ${bandText(band)}`,
    height: baseline ? PIXELS.tag : PIXELS.loneTag,
    traces: isExpected ? [expected, actual] : [actual],
    band,
    worst: alarm?.tags.find((each) => each.tag === tag && each.time),
    axis: { hoverformat: `,.${digits}~r` },
  };
}

function residualPanel(tag, points, { state }) {
  const residual = ({ values, expected }) =>
    ofTag(expected, tag) === undefined ? null : values[tag] - expected[tag];
  const title = `${tag}: actual less expected`;
  const trace = line(title, holding(tag, points), residual, "trend");
  if (state.baseline.inputs.includes(tag) || trace.y.every((value) => value === null)) return null;
  return { title, height: PIXELS.tag, traces: [trace], axis: aboutZero() };
}

function driftPanel(tag, _, { state, drift }) {
  if (!ofTag(drift.trends, tag)) return null;
  const band = ofTag(state.baseline.bands, tag);
  const reach = band && (band.high - band.low) / 2;
  const slices = drift.times.map((time, at) => ({ time, offset: drift.trends[tag][at] }));
  const title = `${tag}: drift`;
  return {
    title,
    remark: band && `usual ${bandText(band)}`,
    height: PIXELS.tag,
    traces: [line(title, withGaps(slices, 0), (slice) => slice.offset, "warn", { width: 2 })],
    band: band && { low: -reach, high: reach },
    axis: aboutZero(),
  };
}

const aboutZero = () => ({ zeroline: true, zerolinecolor: color("faint"), hoverformat: "+,.3~r" });

/** A slow tag is absent from most readings, and would otherwise draw nothing. Silences stay. */
const holding = (tag, points) => points.filter(({ values }) => !values || Object.hasOwn(values, tag));

/** Points, with an empty one in each long silence so that no line is drawn across it. */
function withGaps(points, leastGap) {
  const steps = points.slice(1).map((point, at) => ms(point.time) - ms(points[at].time));
  const usual = steps.toSorted((a, b) => a - b)[steps.length >> 1];
  const gap = Math.max(leastGap, GAP_STEPS * usual);
  return points.flatMap((point, at) =>
    steps[at] > gap ? [point, { time: ms(point.time) + 1 }] : [point],
  );
}
