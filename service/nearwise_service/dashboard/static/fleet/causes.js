// The times at which half of a fleet alarmed at once.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { iso, ms } from "../lib/time.js";

const LEADING_TAGS = 3;

/** The fleet that a monitor is a unit of, if a fleet has that name. */
export const fleetOf = (monitor) => (monitor.includes(".") ? monitor.split(".")[0] : null);

export const causeBadge = () => h("span", { class: "badge accent" }, "Common cause");
export const causeUnits = ({ alarms, fleet }) => `${plural(Object.keys(alarms).length, "unit")} of ${fleet}`;

export const causeTags = ({ tags }) =>
  tags
    .slice(0, LEADING_TAGS)
    .map(({ tag }) => tag)
    .join(", ");

/** Takes alarms of fleets' units, each with its `monitor`. Gives a map from those that have a cause to it. */
export async function causesOf(alarms) {
  const found = new Map();

  async function look([fleet, own]) {
    const starts = own.map(({ start, common_cause }) => ms(common_cause ?? start));
    const range = { start: iso(Math.min(...starts)), end: iso(Math.max(...starts) + 1) };
    const { causes } = await get(["fleets", fleet, "causes"], range);
    for (const cause of causes.map((each) => ({ ...each, fleet }))) {
      const parts = own.filter(({ monitor, id }) => cause.alarms[monitor]?.includes(id));
      for (const alarm of parts) found.set(alarm, cause);
    }
  }

  await Promise.all([...Map.groupBy(alarms, ({ monitor }) => fleetOf(monitor))].map(look));
  return found;
}
