// One colour and shape for each label, on the maps and in the tables.

import { color } from "../lib/chart.js";
import { h } from "../lib/dom.js";

const COLORS = 10;
const SHAPES = ["circle", "diamond", "square"];

export function palette(labels) {
  const sorted = labels.toSorted(new Intl.Collator("en", { numeric: true }).compare);
  const places = new Map(sorted.map((label, place) => [label, place]));
  const colors = Array.from({ length: COLORS }, (_, at) => color(`series-${at}`));
  const unlabelled = { color: color("faint"), symbol: "circle" };

  function style(label) {
    const place = places.get(label);
    if (place === undefined) return unlabelled;
    const symbol = SHAPES[Math.floor(place / COLORS) % SHAPES.length];
    return { color: colors[place % COLORS], symbol };
  }

  function chip(label) {
    const { color, symbol } = style(label);
    const swatch = h("span", { class: `swatch ${symbol}`, style: { background: color } });
    return h("span", { class: "chip" }, swatch, label ?? h("em", {}, "no label"));
  }

  return { sorted, style, chip };
}
