// The list of alarms, newest first, from which one is picked to be shown in full.

import { h, region } from "../lib/dom.js";
import { duration, ms, stamp } from "../lib/time.js";
import { button, card, empty, table } from "../lib/widgets.js";
import { faultOf } from "./status.js";

const PAGE = 25;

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
  const onlyNew = h("input", { type: "checkbox", onchange: monitor.refresh });
  const filter = h("label", { class: "row muted" }, onlyNew, "Only unacknowledged");
  const bulk = region();
  const tools = h("div", { class: "row" }, filter, bulk.element);
  const list = region({ class: "scroll tall" });
  let limit = PAGE;
  let chosen = null;
  let newest = null;

  function line(alarm) {
    const { id, start, end } = alarm;
    const link = { class: "link", "data-key": id, title: `Show alarm ${id}` };
    return [
      button(stamp(start), () => monitor.inspect(alarm), link),
      faultOf(alarm),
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

  /** The alarm that the user picked, or else the newest. */
  async function onShow(alarms) {
    if (chosen === null) return alarms[0] ?? null;
    const listed = alarms.find((alarm) => alarm.id === chosen);
    return listed ?? monitor.get(["alarms", chosen]).catch(() => (chosen = null));
  }

  async function update() {
    const acknowledged = onlyNew.checked ? false : null;
    const { alarms, next } = await monitor.get("alarms", { limit, acknowledged });
    monitor.alarm = await onShow(alarms);
    const current = alarms.indexOf(monitor.alarm);
    const older = () => {
      limit += PAGE;
      monitor.refresh();
    };
    list.show(
      alarms.length
        ? table(["Start", "Fault", "#Length", "#"], alarms.map(line), { current })
        : nothing(),
      next !== null && button("Show older", older, { class: "quiet" }),
    );
    bulk.show(acknowledgeAll(alarms));
    newest = alarms[0]?.id;
  }

  // Picking the newest goes back to following new alarms.
  const choose = (id) => (chosen = id === newest ? null : id);
  return { element: card({ title: "Alarms", tools, span: 6 }, list.element), update, choose };
}
