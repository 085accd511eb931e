// A tag's usual band: {value, low, high}.

import { number } from "../lib/format.js";

/** The entry of {tag: …} for a tag, which may have a name such as "constructor". */
export const ofTag = (entries, tag) =>
  entries && Object.hasOwn(entries, tag) ? entries[tag] : undefined;

export function bandText(band) {
  if (!band) return "–";
  return band.low === band.high ? number(band.low) : `${number(band.low)} to ${number(band.high)}`;
}
