// Stretches laid over each other, by the time from their starts, in one panel for each tag.

import { axis, color } from "../lib/chart.js";
import { ms, unitOf } from "../lib/time.js";
import { ofTag } from "./bands.js";
import { MARGIN, stack } from "./figure.js";

const PANEL_PIXELS = 90;

/** The colour of the stretch at a place in the list. The first is the one asked about. */
export const toneOf = (place) => (place ? `series-${place - 1}` : "text");

/** The arguments of a chart's `draw`. Each stretch has its `place` and its `readings`. */
export function overlay(stretches, tags, width) {
  const [unit, size] = unitOf(ms(stretches[0].end) - ms(stretches[0].start));
  const trace = (tag, { start, place, readings }) => {
    const present = readings.filter(({ values }) => ofTag(values, tag) !== undefined);
    return {
      name: place ? `match ${place}` : "chosen",
      x: present.map(({ time }) => (ms(time) - ms(start)) / size),
      y: present.map(({ values }) => values[tag]),
      mode: "lines",
      line: { color: color(toneOf(place)), width: place ? 1.25 : 2.25 },
    };
  };
  const panels = tags.map((tag) => ({
    title: tag,
    height: PANEL_PIXELS,
    traces: stretches.map((stretch) => trace(tag, stretch)),
    axis: { hoverformat: ",.8~r" },
  }));
  const { layout, traces, titles } = stack(panels, width);
  const xaxis = axis({ anchor: traces.at(-1).yaxis, ticksuffix: ` ${unit}`, hoverformat: ".4~r" });
  return [
    `${tags.join(", ")} in ${stretches.length} stretches, laid over each other.`,
    traces,
    { ...layout, xaxis, margin: MARGIN, annotations: titles, hovermode: "x unified" },
  ];
}
