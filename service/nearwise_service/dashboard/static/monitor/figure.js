// The plotly figure of a monitor: its panels on one axis of time, and the stretches shaded on them.

import { axis, color, plain } from "../lib/chart.js";
import { plural, times } from "../lib/format.js";
import { between, ms, onAxis, wall } from "../lib/time.js";
import { alarmTitle, faultText } from "./faults.js";
import { panels } from "./panels.js";

export const MARGIN = { l: 64, r: 8, t: 20, b: 42 };
const PIXELS = { title: 26, letter: 7.5, ring: 5, ribbon: 7, flag: 5 };
const CAPTION_LETTERS = 20;

/** The arguments of a chart's `draw`, for a chart that is `width` pixels wide. */
export function figure(view) {
  const { state, labels, alarm, range, readings, alarms, width } = view;
  const inView = ({ start, end }) => ms(start) <= range.end && ms(end) >= range.start;
  const drawn = panels(view);
  const { layout, traces, titles, shapes } = stack(drawn, width, range);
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
      slow: each.kind === "drift",
    })),
    ...alarms.map((each) => ({
      start: each.start,
      end: each.end ?? state.last_time,
      tone: each.normal ? "good" : each.kind === "drift" ? "warn" : "bad",
      text: each.label_id === null && alarmCaption(each), // Or else its label has one.
      slow: each.kind === "drift",
      strong: each.id === alarm?.id,
    })),
  ].filter(inView);
  const summary =
    `${drawn.map((panel) => panel.title).join(", ")}, from ${between(range)}, with ` +
    `${plural(alarms.length, "alarm")}. The newest severity is ${times(state.last?.severity)}.`;
  return [
    summary,
    traces,
    {
      ...layout,
      margin: MARGIN,
      hovermode: "x unified",
      hoversubplots: "axis",
      shapes: [...shapes, ...stretches.map((each) => (each.slow ? ribbon(each) : shade(each)))],
      annotations: [...titles, ...captions(stretches, range, width - MARGIN.l - MARGIN.r)],
      xaxis: { ...timeAxis(range), anchor: traces.at(-1).yaxis },
    },
  ];
}

export const timeAxis = (range) =>
  axis({
    type: "date",
    range: [wall(range.start), wall(range.end)],
    hoverformat: "%Y-%m-%d %H:%M:%S",
    showgrid: false,
    showline: true,
    automargin: false,
    spikethickness: 1,
    spikecolor: color("faint"),
  });

/** A row of "unknown fault" would say nothing, so an alarm without a name goes by its number. */
const alarmCaption = (alarm) =>
  alarm.kind === "drift" || alarm.fault === "unknown"
    ? alarmTitle(alarm).toLowerCase()
    : faultText(alarm);

function shortened(text, letters) {
  const kept = Math.max(1, Math.floor((letters - 1) / 2));
  return text.length > letters ? `${text.slice(0, kept)}…${text.slice(-kept)}` : text;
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

/** Panels one above another, on one axis. Their rings and flags are drawn within `range`. */
export function stack(panels, width, range) {
  const total = panels.reduce((sum, panel) => sum + PIXELS.title + panel.height, 0);
  const layout = { height: total + MARGIN.t + MARGIN.b };
  const isShown = (time) => range.start <= ms(time) && ms(time) <= range.end;
  const traces = [];
  const titles = [];
  const shapes = [];
  let used = 0;
  panels.forEach((panel, at) => {
    const { title, remark, band, level, worst, flags = [] } = panel;
    const suffix = at ? at + 1 : "";
    const yref = `y${suffix}`;
    const top = 1 - (used + PIXELS.title) / total;
    used += PIXELS.title + panel.height;
    layout[`yaxis${suffix}`] = axis({
      domain: [1 - used / total, top],
      nticks: 5,
      tickfont: { size: 11 },
      automargin: false,
      ...panel.axis,
    });
    traces.push(...panel.traces.map((trace) => ({ ...trace, yaxis: yref })));
    const letters = (width - MARGIN.l - MARGIN.r) / PIXELS.letter;
    titles.push(note(shortened(title, letters), "text", { xref: "paper", x: 0, y: top }));
    if (remark && title.length + remark.length < letters) {
      titles.push(note(remark, "muted", { xref: "paper", x: 1, xanchor: "right", y: top }));
    }
    if (band) shapes.push(usualBand(band, yref));
    if (level) shapes.push(rule(level, yref));
    if (worst && isShown(worst.time)) shapes.push(ring(worst, yref));
    shapes.push(...flags.filter(isShown).map((time) => flag(time, top)));
  });
  return { layout, traces, titles, shapes };
}

const rule = (level, yref) => ({
  type: "line",
  xref: "paper",
  x0: 0,
  x1: 1,
  yref,
  y0: level,
  y1: level,
  line: { width: 1.25, color: color("bad"), dash: "dash" },
});

/** A triangle that points down at a time, from the top of a panel. */
const flag = (time, top) => ({
  type: "path",
  yref: "paper",
  xsizemode: "pixel",
  ysizemode: "pixel",
  xanchor: wall(time),
  yanchor: top,
  path: `M${-PIXELS.flag},0H${PIXELS.flag}L0,${-2 * PIXELS.flag}Z`,
  fillcolor: color("bad"),
  line: { width: 0 },
});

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

/** A drift may last for months, with alarms on top of it, so it is a bar above the panels. */
const ribbon = (stretch) => ({
  ...shade(stretch),
  layer: "above",
  ysizemode: "pixel",
  yanchor: 1,
  y0: -PIXELS.ribbon,
  y1: 0,
  opacity: stretch.strong ? 1 : 0.7,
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
