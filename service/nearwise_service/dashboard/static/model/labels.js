// One colour and shape for each label, on the maps and in the tables.

import { color } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { apart, exact } from "./values.js";

const COLORS = 10;
const SHAPES = ["circle", "diamond", "square"];
const LOW_TO_HIGH = ["#3b5bdb", "#22a6c9", "#8fbf3f", "#f0a020", "#dc3545"];

export const byName = (names) => names.toSorted(new Intl.Collator("en", { numeric: true }).compare);

/** `group` gives the entry of `sorted` that a row's label belongs to, which here is the label. */
export function palette(labels) {
  const sorted = byName(labels);
  const colors = Array.from({ length: COLORS }, (_, at) => color(`series-${at}`));
  return styled(sorted, colors, (label) => label);
}

/** A palette for a number target, whose groups are ranges that hold about as many values each. */
export function rangePalette(labels) {
  const values = labels.filter((label) => label !== null).sort((a, b) => a - b);
  const quantile = (_, at) => values[Math.floor((at * values.length) / LOW_TO_HIGH.length)];
  const lows = values.length ? [...new Set(LOW_TO_HIGH.map(quantile))] : [];
  const names = lows.map((low, at) => {
    const high = values.findLast((value) => value < (lows[at + 1] ?? Infinity));
    return low === high ? exact(low) : apart(low, high).join(" to ");
  });
  const group = (value) =>
    value === null ? null : names[lows.findLastIndex((low) => low <= value)];
  return styled(names, LOW_TO_HIGH, group);
}

function styled(sorted, colors, group) {
  const places = new Map(sorted.map((label, place) => [label, place]));
  const unlabelled = { color: color("faint"), symbol: "circle" };

  function style(label) {
    const place = places.get(label);
    if (place === undefined) return unlabelled;
    const symbol = SHAPES[Math.floor(place / COLORS) % SHAPES.length];
    return { color: colors[place % COLORS], symbol };
  }

  function chip(label) {
    if (typeof label === "number") return h("span", { class: "chip" }, exact(label));
    const { color, symbol } = style(label);
    const swatch = h("span", { class: `swatch ${symbol}`, style: { background: color } });
    return h("span", { class: "chip" }, swatch, label ?? h("em", {}, "no label"));
  }

  return { sorted, group, style, chip };
}
