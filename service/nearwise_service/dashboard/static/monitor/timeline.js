// The score and the tags over a window of time, and the choice of that window and those tags.

import { brush } from "../lib/brush.js";
import { chart } from "../lib/chart.js";
import { h, region } from "../lib/dom.js";
import { iso, ms } from "../lib/time.js";
import { button, card, empty } from "../lib/widgets.js";
import { figure, MARGIN } from "./figure.js";
import { selectionBar } from "./selection.js";
import { tagPicker } from "./tags.js";

const MINUTE = 60_000;
const WINDOWS = {
  "15 min": 15 * MINUTE,
  "1 h": 60 * MINUTE,
  "8 h": 480 * MINUTE,
  "1 d": 1440 * MINUTE,
  "7 d": 10_080 * MINUTE,
  "30 d": 43_200 * MINUTE,
  All: Infinity,
};
const POINTS = 1500;
const POINTS_A_PIXEL = 1.25;
const DRIFT_SLICES = 100;
const MOST_ALARMS = 200;
const SLIVER = 0.01; // An alarm under this share of the window is too thin to read, or to hit.

export function timelineCard(monitor) {
  const plot = chart(monitor.signal);
  const tags = tagPicker(monitor);
  const selection = selectionBar(monitor, { zoom: fix, onChange: (range) => band.mark(range) });
  const band = brush(plot.element, MARGIN, { onDrag: selection.set, onClick: inspectAt });
  const windows = region({ class: "segments", role: "group", "aria-label": "Window of time" });
  const about = h("span");
  const content = h("div", { class: "stack" }, selection.element, band.element, tags.element);
  const advice =
    "Drop a historian's export here, POST to this monitor's /readings, or run a bridge.";
  const nothing = empty("No readings are stored", advice);
  const element = card(
    { title: "Severity and trends", about, tools: windows.element },
    content,
    nothing,
  );

  // The window is `fixed`, or else the `width` before the newest reading.
  let fixed, width, shown, wanted;
  let alarms = [];
  let choices = 0;

  function currentWindow() {
    if (fixed) return fixed;
    const { first_time, last_time, baseline, period } = monitor.state;
    const end = ms(last_time);
    // A live monitor opens on its latest readings, and an uploaded history on all of it.
    const isLive = baseline && period && Date.now() - end < WINDOWS["1 d"];
    const usual = isLive ? 1000 * period * (POINTS / 2) : Infinity;
    width ??= Object.values(WINDOWS).find((size) => size >= usual);
    return { start: Math.min(Math.max(end - width, ms(first_time)), end - 1000), end };
  }

  function fix(range) {
    fixed = range;
    choices++;
    monitor.refresh();
  }

  function slide(halves) {
    const step = (halves * (shown.end - shown.start)) / 2;
    fix({ start: shown.start + step, end: shown.end + step });
  }

  function zoomOut() {
    const { first_time, last_time } = monitor.state;
    const room = shown.end - shown.start;
    const start = Math.min(shown.start, Math.max(shown.start - room, ms(first_time)));
    fix({ start, end: Math.max(shown.end, Math.min(shown.end + room, ms(last_time))) });
  }

  function showWindows() {
    const { first_time, last_time } = monitor.state;
    const choice = ([name, size]) => {
      const choose = () => {
        width = size;
        fix(null);
      };
      return button(name, choose, { "aria-pressed": String(!fixed && width === size) });
    };
    const step = (text, name, act, disabled) =>
      button(text, act, { "aria-label": name, title: name, disabled });
    const [atStart, atEnd] = [shown.start <= ms(first_time), shown.end >= ms(last_time)];
    windows.show(
      step("‹", "Earlier", () => slide(-1), atStart),
      Object.entries(WINDOWS).map(choice),
      step("−", "Zoom out", zoomOut, atStart && atEnd),
      step("›", "Later", () => slide(1), atEnd),
    );
  }

  async function update() {
    const stored = Boolean(monitor.state.first_time && monitor.state.last_time);
    content.hidden = windows.element.hidden = !stored;
    nothing.hidden = stored;
    if (!stored) return;
    if (monitor.alarm && monitor.alarm.id === wanted) bringIntoView(monitor.alarm);
    const [range, choice] = [currentWindow(), choices];
    // The service's times are finer than milliseconds.
    const query = { start: iso(range.start), end: iso(range.end + 1) };
    const names = tags.update();
    const points = Math.min(POINTS, Math.ceil(POINTS_A_PIXEL * innerWidth));
    const showing = tags.showing();
    const drawn = { ...query, tags: names.length ? names : "" };
    const worst = (kind) =>
      monitor.get("alarms", { ...query, kind, limit: MOST_ALARMS, order: "severity" });
    const [page, drift, sudden, drifts] = await Promise.all([
      monitor.get("readings", { ...drawn, points, expected: true }),
      showing === "drift" ? monitor.get("drift", { ...drawn, points: DRIFT_SLICES }) : null,
      worst("sudden"),
      worst("drift"),
    ]);
    if (band.dragging() || choice !== choices) return;
    shown = range;
    alarms = [...sudden.alarms, ...drifts.alarms];
    about.textContent = [
      fixed ? "Held still: pick a window to follow new readings." : "Following new readings.",
      page.thinned && "Thinned to the highs and lows: zoom in for more.",
      sudden.next !== null && `Only the ${MOST_ALARMS} most severe alarms are shaded.`,
      page.readings.length === 0 && "No readings fall in this window.",
    ]
      .filter(Boolean)
      .join(" ");
    showWindows();
    selection.update(range);
    const view = { ...page, drift, showing, range, tags: names, width: plot.element.clientWidth };
    await plot.draw(...figure({ ...monitor, ...view, alarms }));
    band.scale(range);
  }

  const spanOf = ({ start, end }) => ({
    start: ms(start),
    end: ms(end ?? monitor.state.last_time),
  });

  function inspectAt(time) {
    const away = (alarm) => Math.max(spanOf(alarm).start - time, time - spanOf(alarm).end);
    const near = alarms.filter((alarm) => away(alarm) <= SLIVER * (shown.end - shown.start));
    near.sort((a, b) => away(a) - away(b));
    const hit = near.find(({ kind }) => kind === "sudden") ?? near[0]; // A drift lies beneath.
    if (hit) monitor.inspect(hit.id);
  }

  /** A stretch of time, with as much again on each side. */
  function around({ start, end }) {
    const room = Math.max(end - start, 30_000 * (monitor.state.period ?? 1));
    return { start: start - room, end: end + room };
  }

  function reveal(stretch) {
    fix(around(spanOf(stretch)));
    element.scrollIntoView({ block: "nearest" });
  }

  function showDrift(tag) {
    width = WINDOWS.All;
    fix(null);
    tags.showDrift(tag);
    element.scrollIntoView({ block: "nearest" });
  }

  function bringIntoView(alarm) {
    const [span, { start, end }] = [spanOf(alarm), currentWindow()];
    const thin = alarm.end && span.end - span.start < SLIVER * (end - start);
    if (thin || span.end < start || span.start > end) fixed = around(span);
    tags.reset();
    wanted = undefined;
  }

  /** Once the alarm with this id is on show, draw its tags, and move to it if it is hard to see. */
  const follow = (id) => (wanted = id);

  return { element, update, reveal, showDrift, follow, trends: tags.current };
}
