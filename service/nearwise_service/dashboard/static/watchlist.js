// Monitors in a table, worst first. Only the first are drawn, so it stays quick with hundreds.

import { causeBadge, causesOf, causeTags, causeUnits, fleetOf } from "./fleet/causes.js";
import { h, region } from "./lib/dom.js";
import { count, times } from "./lib/format.js";
import { ago, stamp } from "./lib/time.js";
import { button, card, note, table } from "./lib/widgets.js";
import { alarmName, leadingTags } from "./monitor/faults.js";
import { isSilent, stateBadges } from "./monitor/status.js";

const FILTER_FROM = 12;
const COLUMNS = ["Monitor", "State", "#Severity", "Open alarm", "#Newest reading"];
// From worst to best. A monitor is in the first group that holds it.
const GROUPS = {
  Alarm: ({ state, shelved }) => state === "alarm" && !shelved,
  Drift: ({ state, shelved }) => state === "drift" && !shelved,
  Shelved: ({ shelved }) => shelved,
  "No baseline": ({ state }) => state === "no_baseline",
  "No data": ({ state }) => state === "no_data",
  Silent: isSilent,
  Normal: ({ state }) => state === "normal",
  Off: () => true,
};
const TITLES = Object.keys(GROUPS);

const groupOf = (monitor) => TITLES.find((title) => GROUPS[title](monitor));
const isUnseen = ({ state, unacknowledged, shelved }) =>
  !shelved && unacknowledged.includes(state === "alarm" ? "sudden" : "drift");

/** In a group, those that nobody has seen come first. Only a fault's severity moves a row. */
function worstFirst(a, b) {
  const severity = ({ state, severity }) => (["alarm", "drift"].includes(state) ? severity : 0);
  return (
    TITLES.indexOf(a.group) - TITLES.indexOf(b.group) ||
    isUnseen(b) - isUnseen(a) ||
    severity(b) - severity(a) ||
    a.title.localeCompare(b.title, "en", { numeric: true })
  );
}

/** What the browser's tab says before a page's name, while alarms need an acknowledgement. */
export function watchHeadline(monitors) {
  const unseen = monitors.filter((monitor) => monitor.state === "alarm" && isUnseen(monitor));
  return unseen.length > 0 && `${count(unseen.length)} IN ALARM`;
}

/** `show` takes monitors, each with a `name` or with a `monitor` and an `asset`, and the fleets' names. */
export function watchList(title, firstPage = 25) {
  const filter = h("input", {
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter by name",
    oninput: draw,
  });
  const groups = region({ class: "segments", role: "group", "aria-label": "State" });
  const list = region({ class: "stack watch" });
  const tools = h("div", { class: "row" }, groups.element, filter);
  const events = region({ class: "stack" });
  const element = card({ title, about: "Worst first.", tools }, events.element, list.element);
  let monitors = [];
  let chosen = null;
  let limit = firstPage;

  function groupButton(group, size) {
    const choose = () => {
      chosen = group;
      limit = firstPage;
      draw();
    };
    const text = group ?? "All";
    const attributes = { "aria-pressed": String(group === chosen), "data-key": text };
    return button(`${text} ${count(size)}`, choose, attributes);
  }

  function draw() {
    const named = monitors.filter(({ title }) => title.toLowerCase().includes(filter.value.toLowerCase()));
    const sizeOf = (group) => named.filter((monitor) => monitor.group === group).length;
    const offered = TITLES.filter((group) => group === chosen || sizeOf(group) > 0);
    const wanted = named.filter(({ group }) => chosen === null || group === chosen);
    const more = () => {
      limit *= 4;
      draw();
    };
    const rest = wanted.length - limit;
    tools.hidden = monitors.length < FILTER_FROM && !filter.value && chosen === null;
    groups.show(
      groupButton(null, named.length),
      offered.map((group) => groupButton(group, sizeOf(group))),
    );
    list.show(
      wanted.length > 0 ? table(COLUMNS, wanted.slice(0, limit).map(line)) : note("None matches."),
      rest > 0 && button(`Show more of the other ${count(rest)}`, more, { class: "quiet", "data-key": "more" }),
    );
  }

  async function show(listed, fleets) {
    const described = listed.map((each) => {
      const name = each.monitor ?? each.name;
      const alarm = each.alarm && { ...each.alarm, monitor: name };
      return { ...each, name, alarm, title: each.asset ?? name, group: groupOf(each) };
    });
    const sudden = described.map(({ alarm }) => alarm).filter((alarm) => alarm?.kind === "sudden");
    const causes = await causesOf(sudden.filter(({ monitor }) => fleets.includes(fleetOf(monitor))));
    monitors = described.map((each) => ({ ...each, cause: causes.get(each.alarm) })).sort(worstFirst);
    events.show([...new Set(causes.values())].map(causeNotice));
    element.hidden = monitors.length === 0;
    draw();
  }

  element.hidden = true;
  return { element, show };
}

function causeNotice(cause) {
  const units = h("a", { href: `#/fleets/${cause.fleet}` }, causeUnits(cause));
  const news = ` alarmed together at ${stamp(cause.start)}, on ${causeTags(cause)}. Look at what they share.`;
  return h("p", { class: "notice error" }, units, news);
}

function line(monitor) {
  const { name, title, severity, alarm, cause, last_time } = monitor;
  const age = last_time ? ago(last_time) : "none";
  const detail = alarm && `${leadingTags(alarm)}, since ${stamp(alarm.start)}`;
  return [
    h("a", { href: `#/monitors/${name}`, "data-key": name }, title),
    stateBadges(monitor),
    times(severity),
    alarm && [alarmName(alarm), cause && [" ", causeBadge()], h("small", {}, detail)],
    h("span", { class: isSilent(monitor) ? "silent" : "muted" }, age),
  ];
}
