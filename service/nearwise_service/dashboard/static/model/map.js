// The stored rows in two dimensions, under the Euclidean and under the learned metric.

import { axis, chart, color, plain } from "../lib/chart.js";
import { h, region } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { button, card } from "../lib/widgets.js";
import { rangePalette } from "./labels.js";

const METRICS = { euclidean: "Euclidean", learned: "Learned" };
const MOST_IN_LEGEND = 30;

export function mapCard(model) {
  const plots = Object.keys(METRICS).map((metric) => ({
    metric,
    ...chart(model.signal, (id) => model.inspect(id)),
  }));
  const legend = region({ class: "row legend", role: "group", "aria-label": "Pick out a label" });
  const about = h("span");
  const figures = plots.map(({ metric, element }) =>
    h("figure", {}, h("figcaption", {}, METRICS[metric]), element),
  );
  const element = card(
    { title: "Map", about },
    h("div", { class: "halves" }, figures),
    legend.element,
  );
  let sample, palette, picked, marked;

  function legendButton(label) {
    const pick = () => {
      picked = picked === label ? undefined : label;
      return draw();
    };
    const pressed = String(picked === label);
    const attributes = { class: "quiet", "aria-pressed": pressed, "data-key": `label ${label}` };
    return button(palette.chip(label), pick, attributes);
  }

  function traces(points) {
    const { ids, labels } = sample;
    const groups = labels.map(palette.group);
    const styles = groups.map(palette.style);
    const rows = {
      x: points.map(([x]) => x),
      y: points.map(([, y]) => y),
      mode: "markers",
      customdata: ids,
      hoverinfo: "text",
      hovertext: ids.map((id, at) => `${plain(labels[at] ?? "no label")}<br>${plain(id)}`),
      marker: {
        size: ids.length > 300 ? 6 : 8,
        color: styles.map((style) => style.color),
        symbol: styles.map((style) => style.symbol),
        opacity: groups.map((group) => (picked === undefined || group === picked ? 0.8 : 0.08)),
        line: { width: 0 },
      },
    };
    const [x, y] = points[ids.indexOf(marked)] ?? [];
    const marker = { symbol: "circle-open", size: 16, color: color("text"), line: { width: 2 } };
    return [rows, { x: [x], y: [y], mode: "markers", hoverinfo: "skip", marker }];
  }

  async function draw() {
    if (!sample) return;
    const present = new Set(sample.labels.map(palette.group));
    const labels = [...palette.sorted, null].filter((label) => present.has(label));
    if (!present.has(picked)) picked = undefined;
    const rest = labels.length - MOST_IN_LEGEND;
    legend.show(
      labels.slice(0, MOST_IN_LEGEND).map(legendButton),
      rest > 0 && `${count(rest)} more`,
    );
    const bare = (range) =>
      axis({ showticklabels: false, showgrid: false, fixedrange: false, range: [...range] });
    for (const plot of plots) {
      const { metric, draw } = plot;
      const data = traces(sample[metric]);
      // plotly keeps the user's zoom only while the ranges that it is given stay the same.
      if (!isZoomed(plot)) plot.ranges = [extent(data[0].x), extent(data[0].y)];
      await draw(`${METRICS[metric]} map of ${plural(sample.ids.length, "row")}.`, data, {
        height: 340,
        margin: { l: 0, r: 0, t: 0, b: 0 },
        hovermode: "closest",
        dragmode: matchMedia("(pointer: fine)").matches && "zoom",
        uirevision: true,
        xaxis: bare(plot.ranges[0]),
        yaxis: bare(plot.ranges[1]),
      });
    }
  }

  async function update() {
    sample = await model.get("map");
    palette = model.numeric ? rangePalette(sample.labels) : model.labels;
    about.textContent =
      `${plural(sample.ids.length, "stored row")} on each metric's two principal axes. ` +
      "Click a row for its neighbours. Drag to zoom, and double-click to see all.";
    await draw();
  }

  function mark(id) {
    marked = id;
    return draw();
  }

  return { element, update, mark };
}

function isZoomed({ element: { layout }, ranges }) {
  return layout && String([layout.xaxis.range, layout.yaxis.range]) !== String(ranges);
}

/** The range to show first. A few wild rows stay outside it, lest they squeeze the rest to a dot. */
function extent(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const tail = Math.ceil((sorted.length - 1) / 50) * (sorted.length > 20);
  const [low, high] = [sorted[tail], sorted.at(-1 - tail)];
  const reach = (high - low) / 2 || Infinity;
  const kept = sorted.filter((value) => value >= low - reach && value <= high + reach);
  const margin = (kept.at(-1) - kept[0]) / 20 || 1;
  return [kept[0] - margin, kept.at(-1) + margin];
}
