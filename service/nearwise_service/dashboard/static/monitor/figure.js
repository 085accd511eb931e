// The plotly figure of a monitor: the score against its limit, above one panel for each tag.

import { axis, color, plain } from "../lib/chart.js";
import { number, plural } from "../lib/format.js";
import { between, ms, onAxis, wall } from "../lib/time.js";
import { bandText, ofTag } from "./bands.js";
import { faultText } from "./faults.js";

export const MARGIN = { l: 56, r: 8, t: 20, b: 42 };
const PIXELS = { score: 150, tag: 72, loneTag: 120, title: 26, letter: 7.5, ring: 5 };
const GAP_STEPS = 10;
const THINNED_GAP_SHARE = 0.02; // Thinned readings are unevenly spaced, by up to this of the window.
const CAPTION_LETTERS = 20;

/** The arguments of a chart's `draw`, for a chart that is `width` pixels wide. */
export function figure({ state, labels, alarm, range, readings, thinned, tags, alarms, width }) {
  const points = withGaps(readings, thinned ? THINNED_GAP_SHARE * (range.end - range.start) : 0);
  const inView = ({ start, end }) => ms(start) <= range.end && ms(end) >= range.start;
  const blamed = alarm?.tags.filter(({ time }) => time && inView({ start: time, end: time }));
  const x = points.map((point) => wall(point.time));
  const line = (name, value, tone, style) => ({
    name: plain(name),
    x,
    y: points.map((point) => (typeof value(point) === "number" ? value(point) : null)),
    mode: points.length < 50 ? "lines+markers" : "lines",
    marker: { size: 4 },
    line: { color: color(tone), width: 1.25, ...style },
  });
  const panels = tags.map((tag) => ({
    title: tag,
    band: ofTag(state.baseline?.bands, tag),
    worst: blamed?.find((each) => each.tag === tag),
    height: state.baseline ? PIXELS.tag : PIXELS.loneTag,
    // A slow tag is absent from most readings, and would otherwise draw nothing.
    traces: [
      sparse(
        line(tag, (point) => point.values?.[tag], "trend"),
        points,
      ),
    ],
  }));
  if (state.baseline || panels.length === 0) {
    const score = line("score", (point) => point.score, "accent", { width: 1.5 });
    const limit = line("limit", (point) => point.limit, "bad", { dash: "dash", shape: "hv" });
    const traces = [score, { ...limit, mode: "lines" }];
    panels.unshift({ title: "Score and limit", height: PIXELS.score, traces, rangemode: "tozero" });
  }

  const { layout, traces, titles, shapes } = stack(panels);
  const stretches = [
    ...(state.baseline?.ranges ?? []).map((each) => ({ ...each, tone: "good", text: "baseline" })),
    ...(state.baseline?.excursions ?? []).map((each) => ({
      ...each,
      tone: "warn",
      text: "excursion",
    })),
    ...offStretches(readings).map((each) => ({ ...each, tone: "muted", text: "off" })),
    ...labels.map((each) => ({
      ...each,
      tone: each.normal ? "good" : "taught",
      text: faultText(each),
    })),
    ...alarms.map((each) => ({
      start: each.start,
      end: each.end ?? state.last_time,
      tone: "bad",
      text: each.label_id === null && faultText(each), // Or else its label has a caption.
      strong: each.id === alarm?.id,
    })),
  ].filter(inView);
  const summary =
    `${panels.map((panel) => panel.title).join(", ")}, from ${between(range)}, with ` +
    `${plural(alarms.length, "alarm")}. The newest score is ${number(state.last?.score)}.`;
  return [
    summary,
    traces,
    {
      ...layout,
      margin: MARGIN,
      hovermode: "x unified",
      hoversubplots: "axis",
      shapes: [...shapes, ...stretches.map(shade)],
      annotations: [...titles, ...captions(stretches, range, width - MARGIN.l - MARGIN.r)],
      xaxis: axis({
        type: "date",
        range: [wall(range.start), wall(range.end)],
        anchor: traces.at(-1).yaxis,
        hoverformat: "%Y-%m-%d %H:%M:%S",
        showgrid: false,
        showline: true,
        automargin: false,
        spikethickness: 1,
        spikecolor: color("faint"),
      }),
    },
  ];
}

/** Readings, with an empty one in each long silence so that no line is drawn across it. */
function withGaps(readings, leastGap) {
  const steps = readings.slice(1).map((reading, at) => ms(reading.time) - ms(readings[at].time));
  const usual = steps.toSorted((a, b) => a - b)[steps.length >> 1];
  const gap = Math.max(leastGap, GAP_STEPS * usual);
  return readings.flatMap((reading, at) =>
    steps[at] > gap ? [reading, { time: ms(reading.time) + 1 }] : [reading],
  );
}

/** The stretches in which the process was not running. */
function offStretches(readings) {
  const stretches = [];
  readings.forEach(({ time, state }, at) => {
    if (state !== "off") return;
    if (readings[at - 1]?.state === "off") stretches.at(-1).end = time;
    else stretches.push({ start: time, end: time });
  });
  return stretches;
}

/** A trace without the readings that lack its tag. Silences stay. */
function sparse(trace, points) {
  const kept = (_, at) => trace.y[at] !== null || !points[at].values;
  return { ...trace, x: trace.x.filter(kept), y: trace.y.filter(kept) };
}

/** Panels one above another, on one axis of time. */
function stack(panels) {
  const total = panels.reduce((sum, panel) => sum + PIXELS.title + panel.height, 0);
  const layout = { height: total + MARGIN.t + MARGIN.b };
  const [traces, titles, shapes] = [[], [], []];
  let used = 0;
  panels.forEach(({ title, height, rangemode, band, worst, traces: lines }, at) => {
    const suffix = at ? at + 1 : "";
    const top = 1 - (used + PIXELS.title) / total;
    used += PIXELS.title + height;
    layout[`yaxis${suffix}`] = axis({
      domain: [1 - used / total, top],
      rangemode,
      nticks: 5,
      tickfont: { size: 11 },
      hoverformat: ".5~g",
      automargin: false,
    });
    traces.push(...lines.map((trace) => ({ ...trace, yaxis: `y${suffix}` })));
    titles.push(note(title, "text", { xref: "paper", x: 0, y: top }));
    if (worst) shapes.push(ring(worst, `y${suffix}`));
    if (!band) return;
    shapes.push(usualBand(band, `y${suffix}`));
    const corner = { xref: "paper", x: 1, xanchor: "right", y: top };
    titles.push(note(`usual ${bandText(band)}`, "muted", corner));
  });
  return { layout, traces, titles, shapes };
}

const usualBand = ({ low, high }, yref) => ({
  type: "rect",
  layer: "below",
  xref: "paper",
  x0: 0,
  x1: 1,
  yref,
  y0: low,
  y1: high,
  fillcolor: color("accent"),
  opacity: 0.1,
  line: { width: 1, color: color("accent") },
});

/** Rings a tag's worst value in the alarm on show. */
const ring = ({ time, value }, yref) => ({
  type: "circle",
  yref,
  xsizemode: "pixel",
  ysizemode: "pixel",
  xanchor: wall(time),
  yanchor: value,
  x0: -PIXELS.ring,
  x1: PIXELS.ring,
  y0: -PIXELS.ring,
  y1: PIXELS.ring,
  line: { width: 2, color: color("bad") },
});

const note = (text, tone, place) => ({
  text: plain(text),
  font: { color: color(tone), weight: tone === "text" ? 600 : 400 },
  showarrow: false,
  xanchor: "left",
  yanchor: "bottom",
  yref: "paper",
  ...place,
});

const shade = ({ start, end, tone, strong }) => ({
  type: "rect",
  layer: "below",
  x0: wall(start),
  x1: wall(end),
  yref: "paper",
  y0: 0,
  y1: 1,
  fillcolor: color(tone),
  opacity: strong ? 0.2 : 0.09,
  line: { width: 1, color: color(tone) },
});

/** The names of stretches above the chart, as many as have room. The alarm on show comes first. */
function captions(stretches, range, pixels) {
  const placed = [];
  for (const { start, text, tone } of stretches.toSorted((a, b) => !!b.strong - !!a.strong)) {
    if (!text) continue;
    const short = text.length > CAPTION_LETTERS ? `${text.slice(0, CAPTION_LETTERS - 1)}…` : text;
    const size = ((short.length + 1) * PIXELS.letter) / pixels;
    const share = (onAxis(start) - onAxis(range.start)) / (onAxis(range.end) - onAxis(range.start));
    const left = Math.max(0, Math.min(share, 1 - size));
    if (placed.some((other) => left < other.right && other.left < left + size)) continue;
    const place = share > left ? { x: 1, xanchor: "right" } : { x: left };
    const caption = note(short, tone, { xref: "paper", y: 1, ...place });
    placed.push({ left, right: left + size, caption });
  }
  return placed.map(({ caption }) => caption);
}
