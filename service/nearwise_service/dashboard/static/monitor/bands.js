// A tag's usual band: {value, low, high}.

import { number } from "../lib/format.js";

/** The entry of {tag: …} for a tag, which may have a name such as "constructor". */
export const ofTag = (entries, tag) =>
  entries && Object.hasOwn(entries, tag) ? entries[tag] : undefined;

/** Its ends have enough digits to tell them apart, and to show a move by `step`. */
export function bandText(band, step = Infinity) {
  if (!band) return "–";
  const ends = [...new Set([band.low, band.high])];
  return ends.map((end) => number(end, Math.min(step, band.high - band.low))).join(" to ");
}
