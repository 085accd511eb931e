// One list of the alarms of all monitors, or of a fleet. Those with a common cause are one line.

import { causeBadge, causesOf, causeTags, causeUnits } from "./fleet/causes.js";
import { change, get } from "./lib/api.js";
import { h, region } from "./lib/dom.js";
import { count, times } from "./lib/format.js";
import { live } from "./lib/live.js";
import { stamp } from "./lib/time.js";
import { button, card, empty, table, zoneChoice } from "./lib/widgets.js";
import { acknowledgement, alarmFilters, remarksOn } from "./monitor/alarms.js";
import { alarmLength, alarmName, leadingTags } from "./monitor/faults.js";

const PAGE = 50;
const COLUMNS = ["Monitor", "Start", "Fault", "#Severity", "#Length", "#"];

export function alarmsPage(signal) {
  const page = live(signal, () => alarms.update());
  const alarms = allAlarmsCard({ refresh: page.now });
  const heading = h("div", { class: "heading" }, h("h1", {}, "All alarms"), zoneChoice(page.now));
  document.title = "All alarms · nearwise";
  return h("div", { class: "page" }, heading, page.problem, alarms.element);
}

export function allAlarmsCard({ fleet, refresh }) {
  const filters = alarmFilters(refresh);
  const list = region({ class: "stack alarms across" });
  const opened = new Set();
  let limit = PAGE;
  let fetched;

  /** What `acknowledgement` needs of a monitor. */
  const handle = (monitor) => ({
    async change(method, part) {
      await change(method, ["monitors", monitor, ...part]);
      refresh();
    },
  });

  function line(alarm) {
    const { monitor, id, start, severity, common_cause } = alarm;
    const address = `#/monitors/${monitor}?alarm=${id}`;
    return [
      h("span", { class: common_cause && "within" }, fleet ? monitor.slice(fleet.length + 1) : monitor),
      [h("a", { href: address, "data-key": address }, stamp(start)), h("small", {}, leadingTags(alarm))],
      [alarmName(alarm), h("small", {}, remarksOn(alarm))],
      times(severity),
      alarmLength(alarm),
      acknowledgement(handle(monitor), alarm),
    ];
  }

  /** `own` are those of its alarms that are listed. */
  function causeLines(cause, own) {
    const { start, alarms, severity, unacknowledged } = cause;
    const key = `${cause.fleet} ${start}`;
    const isOpened = opened.has(key);
    const toggle = () => {
      if (!opened.delete(key)) opened.add(key);
      draw();
    };
    const acknowledgeAll = async () => {
      const each = ([monitor, ids]) =>
        ids.map((id) => change("POST", ["monitors", monitor, "alarms", id, "acknowledge"]));
      await Promise.all(Object.entries(alarms).flatMap(each));
      refresh();
    };
    const open = own.find(({ end }) => !end);
    const heading = [
      button(causeUnits(cause), toggle, { class: "link", "aria-expanded": String(isOpened), "data-key": key }),
      [stamp(start), h("small", {}, causeTags(cause))],
      causeBadge(),
      times(severity),
      open && alarmLength(open),
      unacknowledged > 0
        ? button(`Acknowledge ${count(unacknowledged)}`, acknowledgeAll, {
            class: "small write",
            "data-key": `acknowledge ${key}`,
          })
        : h("span", { class: "muted" }, "Acknowledged"),
    ];
    return isOpened ? [heading, ...own.map(line)] : [heading];
  }

  async function update() {
    const page = await get(["alarms"], { ...filters.query(), fleet, limit });
    fetched = { ...page, causes: await causesOf(page.alarms.filter((alarm) => alarm.common_cause)) };
    draw();
  }

  function draw() {
    const { alarms, next, causes } = fetched;
    const events = Map.groupBy(alarms, (alarm) => causes.get(alarm) ?? alarm);
    const lines = [...events].flatMap(([event, own]) =>
      causes.has(own[0]) ? causeLines(event, own) : own.map(line),
    );
    const more = () => {
      limit *= 2;
      refresh();
    };
    const nothing = filters.nothing() ?? empty("No alarms", "A monitor needs a baseline to alarm.");
    list.show(
      lines.length > 0 ? table(COLUMNS, lines) : nothing,
      next !== null && button("Show more", more, { class: "quiet" }),
    );
  }

  const about = "Alarms that opened on half of a fleet at once are one line. Press it to see them.";
  return { element: card({ title: "Alarms", about }, filters.element, list.element), update };
}
