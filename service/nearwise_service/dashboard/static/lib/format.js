// Numbers as people read them.

const whole = new Intl.NumberFormat("en");
const brief = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const compact = new Intl.NumberFormat("en", { notation: "compact" });
const MOST_NAMED = 8;

export const count = (value) => whole.format(value);
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);

/** A ratio, such as 2.5× for two and a half times. */
export const times = (ratio) =>
  ratio == null ? "–" : `${ratio < 10 ? ratio.toFixed(1) : compact.format(ratio)}×`;

/** The first few of some names, and how many more there are. */
export function someOf(names) {
  const rest = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).join(", ") + (rest > 0 ? ` and ${count(rest)} more` : "");
}

export function number(value) {
  if (typeof value !== "number") return "–";
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return size >= 1e4 ? whole.format(Math.round(value)) : brief.format(value);
}
