// Numbers as people read them.

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact" });
const MOST_NAMED = 8;
const DIGITS = { least: 4, most: 12 };
const formats = [];

export const count = (value) => whole.format(value);
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);

/** A ratio, such as 2.5× for two and a half times. Near 1, it shows which side it is on. */
export function times(ratio) {
  if (ratio == null) return "–";
  if (ratio >= 9.95) return `${compact.format(ratio)}×`;
  return `${ratio.toFixed(Math.abs(ratio - 1) < 0.1 ? 2 : 1)}×`;
}

/** The first few of some names, and how many more there are. */
export function someOf(names) {
  const rest = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).join(", ") + (rest > 0 ? ` and ${count(rest)} more` : "");
}

export const magnitude = (value) => Math.floor(Math.log10(Math.abs(value)));

/** A number to so many significant digits, or to its units if that takes more. */
export function figure(value, digits) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-6)) {
    return Number(value.toPrecision(digits)).toExponential();
  }
  const shown = Math.max(digits, magnitude(value) + 1);
  formats[shown] ??= new Intl.NumberFormat("en", { maximumSignificantDigits: shown });
  return formats[shown].format(value);
}

/** How many digits of a value show the first two of a move by `step`. A step of 0 asks for all. */
export function digitsFor(value, step) {
  const needed = value ? magnitude(value) - magnitude(step) + 2 : 0;
  return Math.min(DIGITS.most, Math.max(DIGITS.least, needed));
}

/** A number to four digits, or to as many as show a move by `step`. */
export const number = (value, step = Infinity) =>
  typeof value === "number" ? figure(value, digitsFor(value, step)) : "–";

export const signed = (value) => `${value > 0 ? "+" : ""}${figure(value, 3)}`;
