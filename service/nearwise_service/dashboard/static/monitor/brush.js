// Dragging over a chart to pick a range of time, by mouse, pen or finger.
//
// plotly's own selection is lost at each redraw, covers one panel, and stops a phone scrolling.

import { h } from "../lib/dom.js";
import { fromWall, ms, wall } from "../lib/time.js";

const LEAST_DRAG_PIXELS = 4;

// The axis is linear in what the clock reads, which differs from instants across summer time.
const onAxis = (instant) => ms(`${wall(instant)}Z`);
const offAxis = (position) => fromWall(new Date(position).toISOString().slice(0, -1));

/** Wraps `chart`, whose axis of time runs between its `margin`s. */
export function brush(chart, margin, { onDrag, onClick }) {
  const band = h("div", { class: "band", hidden: true });
  const inset = `${margin.t}px ${margin.r}px ${margin.b}px ${margin.l}px`;
  const track = h("div", { class: "track", style: { inset } }, band);
  const element = h("div", { class: "brush" }, chart, track);
  let axis, marked, press;

  function timeAt(clientX) {
    const { left, width } = track.getBoundingClientRect();
    const share = Math.min(1, Math.max(0, (clientX - left) / width));
    return offAxis(axis.start + share * (axis.end - axis.start));
  }

  function place() {
    band.hidden = !(axis && marked);
    if (band.hidden) return;
    const share = (time) => (100 * (onAxis(time) - axis.start)) / (axis.end - axis.start);
    band.style.left = `${Math.max(-1, share(marked.start))}%`;
    band.style.right = `${Math.max(-1, 100 - share(marked.end))}%`;
  }

  element.onpointerdown = ({ button, clientX }) => {
    if (axis && button === 0) press = { x: clientX, time: timeAt(clientX), moved: false };
  };
  element.onpointermove = ({ clientX, pointerId, buttons }) => {
    if (!buttons) press = null;
    if (!press || !(press.moved ||= Math.abs(clientX - press.x) >= LEAST_DRAG_PIXELS)) return;
    element.setPointerCapture(pointerId);
    const ends = [press.time, timeAt(clientX)];
    onDrag({ start: Math.min(...ends), end: Math.max(...ends) });
  };
  element.onpointerup = () => {
    if (press && !press.moved) onClick(press.time);
    press = null;
  };
  element.onpointercancel = () => (press = null);

  return {
    element,
    dragging: () => Boolean(press?.moved),
    scale({ start, end }) {
      axis = { start: onAxis(start), end: onAxis(end) };
      place();
    },
    mark(range) {
      marked = range;
      place();
    },
  };
}
