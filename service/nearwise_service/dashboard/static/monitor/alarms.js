// The list of alarms, from which one is picked to be shown in full.

import { h, region } from "../lib/dom.js";
import { times } from "../lib/format.js";
import { duration, ms, stamp } from "../lib/time.js";
import { button, card, empty, menu, table } from "../lib/widgets.js";
import { alarmLink } from "./episodes.js";
import { faultName } from "./faults.js";

const PAGE = 25;
const COLUMNS = ["No.", "Start", "Fault", "#Severity", "#Length", "#"];
const ORDERS = { "": "Newest first", severity: "Most severe first" };

const acknowledge = (monitor, id) => monitor.change("POST", ["alarms", id, "acknowledge"]);

export function acknowledgement(monitor, { id, acknowledged }, kind = "") {
  if (acknowledged) return h("span", { class: "muted" }, "Acknowledged");
  const attributes = { class: `small write ${kind}`, "aria-label": `Acknowledge alarm ${id}` };
  return [
    button("Acknowledge", () => acknowledge(monitor, id), attributes),
    h("span", { class: "read badge warn" }, "New"),
  ];
}

export function alarmsCard(monitor) {
  const onchange = monitor.refresh;
  const order = menu(Object.entries(ORDERS), "", { "aria-label": "Order of alarms", onchange });
  const onlyNew = h("input", { type: "checkbox", onchange });
  const superseded = h("input", { type: "checkbox", onchange });
  const filters = h(
    "div",
    { class: "row filters" },
    order,
    h("label", { class: "row muted" }, onlyNew, "Only unacknowledged"),
    h("label", { class: "row muted" }, superseded, "Superseded too"),
  );
  const bulk = region();
  const list = region({ class: "scroll tall alarms" });
  let limit = PAGE;

  function line(alarm) {
    const { id, start, end, severity } = alarm;
    const remarks = [
      alarm.superseded && "superseded",
      alarm.shelved && "shelved",
      alarm.follows && `follows ${alarm.follows} after a gap`,
      alarm.reason === "gap" && "closed by a gap",
    ].filter(Boolean);
    return [
      id,
      alarmLink(monitor, id, stamp(start)),
      [faultName(alarm), h("small", {}, remarks.join(", "))],
      times(severity),
      end ? duration(ms(end) - ms(start)) : h("span", { class: "badge bad" }, "Open"),
      acknowledgement(monitor, alarm),
    ];
  }

  function nothing() {
    if (onlyNew.checked) return empty("All are acknowledged", "Clear the filter to see them.");
    return monitor.state.baseline
      ? empty("No alarms", "One opens when the score stays over its limit.")
      : empty("No alarms", "Set a baseline first: an alarm is a departure from it.");
  }

  /** It takes only the alarms that are listed, never one that the user has yet to see. */
  function acknowledgeAll(alarms) {
    const ids = alarms.filter((alarm) => !alarm.acknowledged).map((alarm) => alarm.id);
    const all = () => Promise.all(ids.map((id) => acknowledge(monitor, id)));
    const attributes = { class: "small write", title: `Alarms ${ids.join(", ")}` };
    return ids.length > 1 && button(`Acknowledge these ${ids.length}`, all, attributes);
  }

  /** The alarm that the user chose, or else the first. A rescore may have deleted the chosen one. */
  async function onShow(alarms) {
    const { chosen } = monitor;
    if (chosen === null) return alarms[0] ?? null;
    try {
      return alarms.find(({ id }) => id === chosen) ?? (await monitor.get(["alarms", chosen]));
    } catch (error) {
      if (![404, 422].includes(error.status)) throw error;
      if (monitor.chosen === chosen) monitor.inspect(null);
      return alarms[0] ?? null;
    }
  }

  async function update() {
    const { alarms, next } = await monitor.get("alarms", {
      limit,
      order: order.value || null,
      acknowledged: onlyNew.checked ? false : null,
      superseded: superseded.checked || null,
    });
    monitor.alarm = await onShow(alarms);
    const current = alarms.indexOf(monitor.alarm);
    const more = () => {
      limit += PAGE;
      monitor.refresh();
    };
    list.show(
      alarms.length ? table(COLUMNS, alarms.map(line), { current }) : nothing(),
      next !== null && button("Show more", more, { class: "quiet" }),
    );
    bulk.show(acknowledgeAll(alarms));
  }

  const element = card({ title: "Alarms", tools: bulk.element, span: 6 }, filters, list.element);
  return { element, update };
}
