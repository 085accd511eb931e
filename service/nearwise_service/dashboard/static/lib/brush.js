// Dragging over a chart to pick a range of time, by mouse, pen or finger.
//
// plotly's own selection is lost at each redraw, covers one panel, and stops a phone scrolling.

import { h } from "./dom.js";
import { offAxis, onAxis } from "./time.js";

const LEAST_DRAG_PIXELS = 4;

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

  element.onpointerdown = (event) => {
    const { button, clientX, pointerId } = event;
    if (!axis || button !== 0) return;
    event.preventDefault(); // Or plotly would start a drag of its own, under a page-wide cover.
    element.setPointerCapture(pointerId);
    press = { x: clientX, time: timeAt(clientX), moved: false };
  };
  element.onpointermove = ({ clientX }) => {
    if (!press || !(press.moved ||= Math.abs(clientX - press.x) >= LEAST_DRAG_PIXELS)) return;
    const ends = [press.time, timeAt(clientX)];
    onDrag({ start: Math.min(...ends), end: Math.max(...ends) });
  };
  element.onpointerup = () => {
    if (press && !press.moved) onClick(press.time);
    press = null;
  };
  element.onlostpointercapture = () => (press = null);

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
