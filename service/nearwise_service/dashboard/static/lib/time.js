// Times, shown in UTC or in the browser's zone. An instant is ISO 8601 text or epoch milliseconds.

const ITEM = "nearwise.zone";
const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

export const STAMP_FORM = "YYYY-MM-DD hh:mm:ss";

export const isLocal = () => localStorage.getItem(ITEM) === "local";
export const setLocal = (local) => localStorage.setItem(ITEM, local ? "local" : "UTC");

export const ms = (instant) => new Date(instant).getTime();
export const iso = (instant) => new Date(instant).toISOString();

/** What a clock in the chosen zone reads, with no offset: the form that plotly takes. */
export function wall(instant) {
  const date = new Date(instant);
  return iso(date - (isLocal() ? date.getTimezoneOffset() * 60_000 : 0)).slice(0, -1);
}

const fromWall = (text) => ms(isLocal() ? text : `${text}Z`);
export const stamp = (instant) => wall(instant).slice(0, 19).replace("T", " ");

/** A message of the service, its times written as the page writes them. Quoted text is a user's. */
export const restamped = (message) =>
  message.replace(/(?<!['"])\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g, (time) => stamp(time));

/** The instant of a `stamp`, of which the seconds or the whole time may be left out; or NaN. */
export function fromStamp(text) {
  const match = text.trim().match(/^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?))?$/);
  const instant = match ? fromWall(`${match[1]}T${match[2] ?? "00:00"}`) : NaN;
  // Date takes 30 February for a day in March.
  return instant && !stamp(instant).startsWith(match[1]) ? NaN : instant;
}

// A chart's axis is linear in what the clock reads, which differs from instants across summer time.
export const onAxis = (instant) => ms(`${wall(instant)}Z`);
export const offAxis = (position) => fromWall(iso(position).slice(0, -1));

export function between({ start, end }) {
  const [from, to] = [stamp(start), stamp(end)];
  return `${from} to ${to.startsWith(from.slice(0, 10)) ? to.slice(11) : to}`;
}

/** The unit in which to give a length of time: its name, and its milliseconds. */
export function unitOf(milliseconds) {
  const [unit, seconds] = UNITS.find(([, size]) => milliseconds >= 2000 * size) ?? UNITS.at(-1);
  return [unit, 1000 * seconds];
}

export function duration(milliseconds) {
  const [unit, size] = unitOf(milliseconds);
  return `${Math.round(Math.max(0, milliseconds) / size).toLocaleString("en")} ${unit}`;
}

export function ago(instant) {
  const age = Date.now() - ms(instant);
  return age < 5000 ? "just now" : `${duration(age)} ago`;
}
