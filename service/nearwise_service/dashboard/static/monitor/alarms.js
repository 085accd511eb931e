// The list of alarms, from which one is picked to be shown in full.

import { h, region } from "../lib/dom.js";
import { someOf, times } from "../lib/format.js";
import { stamp } from "../lib/time.js";
import { button, card, empty, menu, table, toast } from "../lib/widgets.js";
import { alarmLink } from "./episodes.js";
import { alarmLength, alarmName, hasWorsened, leadingTags, needsAttention } from "./faults.js";

const PAGE = 25;
const COLUMNS = ["No.", "Start", "Fault", "#Severity", "#Length", "#"];
const ORDERS = { "": "Newest first", severity: "Most severe first" };
const KINDS = { "": "Alarms and drifts", sudden: "Sudden alarms", drift: "Drifts" };

const acknowledge = (monitor, id) => monitor.change("POST", ["alarms", id, "acknowledge"]);

export function acknowledgement(monitor, alarm, kind = "") {
  const { id, acknowledged, normal } = alarm;
  if (acknowledged) return h("span", { class: "muted" }, "Acknowledged");
  if (normal) return null;
  const name = `Acknowledge alarm ${id}${alarm.monitor ? ` of ${alarm.monitor}` : ""}`;
  const attributes = { class: `small write ${kind}`, "aria-label": name };
  return [
    button("Acknowledge", () => acknowledge(monitor, id), attributes),
    h("span", { class: "read badge warn" }, hasWorsened(alarm) ? "Worse" : "New"),
  ];
}

export const remarksOn = (alarm) =>
  [
    hasWorsened(alarm) && `got worse${alarm.notices > 2 ? ` ${alarm.notices - 1} times` : ""}`,
    alarm.label === null && alarm.learned_on.length > 0 && `learned on ${someOf(alarm.learned_on)}`,
    alarm.superseded && "superseded",
    alarm.shelved && "shelved",
    alarm.follows && `follows ${alarm.follows} after a gap`,
    alarm.reason === "gap" && "closed by a gap",
    alarm.reason === "missing" && "closed by a lost tag",
  ]
    .filter(Boolean)
    .join(", ");

/** The controls above a list of alarms. `nothing()` says why the list is empty, if they are why. */
export function alarmFilters(onchange) {
  const order = menu(Object.entries(ORDERS), "", { "aria-label": "Order of alarms", onchange });
  const kind = menu(Object.entries(KINDS), "", { "aria-label": "Kind of alarm", onchange });
  const onlyNew = h("input", { type: "checkbox", onchange });
  const superseded = h("input", { type: "checkbox", onchange });
  const element = h(
    "div",
    { class: "row filters" },
    order,
    kind,
    h("label", { class: "row muted" }, onlyNew, "Only unacknowledged"),
    h("label", { class: "row muted" }, superseded, "Superseded too"),
  );
  const query = () => ({
    order: order.value || null,
    kind: kind.value || null,
    acknowledged: onlyNew.checked ? false : null,
    superseded: superseded.checked || null,
  });

  function nothing() {
    if (onlyNew.checked) return empty("All are acknowledged", "Clear the filter to see them.");
    return kind.value ? empty("None of this kind", "Choose alarms and drifts to see all.") : null;
  }

  return { element, query, nothing };
}

export function alarmsCard(monitor) {
  const filters = alarmFilters(monitor.refresh);
  const bulk = region();
  const list = region({ class: "scroll tall alarms" });
  let limit = PAGE;

  function line(alarm) {
    const { id, start, severity } = alarm;
    return [
      id,
      [alarmLink(monitor, id, stamp(start)), h("small", {}, leadingTags(alarm))],
      [alarmName(alarm), h("small", {}, remarksOn(alarm))],
      times(severity),
      alarmLength(alarm),
      acknowledgement(monitor, alarm),
    ];
  }

  function nothing() {
    return monitor.state.baseline
      ? empty("No alarms", "One opens when the score stays over its limit.")
      : empty("No alarms", "Set a baseline first: an alarm is a departure from it.");
  }

  /** It takes only the alarms that are listed, never one that the user has yet to see. */
  function acknowledgeAll(alarms) {
    const ids = alarms.filter(needsAttention).map((alarm) => alarm.id);
    const all = () => Promise.all(ids.map((id) => acknowledge(monitor, id)));
    const attributes = { class: "small write", title: `Alarms ${ids.join(", ")}` };
    return ids.length > 1 && button(`Acknowledge these ${ids.length}`, all, attributes);
  }

  /** The alarm that the user chose, unless a rescore has deleted it, or else the list's own. */
  async function onShow(alarms) {
    const { chosen } = monitor;
    if (chosen === null) return foremost(alarms);
    try {
      return alarms.find(({ id }) => id === chosen) ?? (await monitor.get(["alarms", chosen]));
    } catch (error) {
      if (![404, 422].includes(error.status)) throw error;
      if (monitor.chosen === chosen) {
        toast(`There is no alarm ${chosen}. A rescore may have removed it.`);
        monitor.inspect(null);
      }
      return foremost(alarms);
    }
  }

  /** An open drift may be far down a list of the newest. A sorted or filtered list has its way. */
  function foremost(alarms) {
    const isPlain = Object.values(filters.query()).every((value) => value === null);
    return (isPlain && monitor.state.alarm) || (alarms[0] ?? null);
  }

  async function update() {
    const { alarms, next } = await monitor.get("alarms", { ...filters.query(), limit });
    monitor.alarm = await onShow(alarms);
    const current = alarms.findIndex(({ id }) => id === monitor.alarm?.id);
    const more = () => {
      limit += PAGE;
      monitor.refresh();
    };
    list.show(
      alarms.length ? table(COLUMNS, alarms.map(line), { current }) : (filters.nothing() ?? nothing()),
      next !== null && button("Show more", more, { class: "quiet" }),
    );
    bulk.show(acknowledgeAll(alarms));
  }

  const element = card({ title: "Alarms", tools: bulk.element, span: 6 }, filters.element, list.element);
  return { element, update };
}
