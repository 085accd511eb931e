// A chosen range of time, dragged or typed, and the buttons that act on it.

import { h } from "./dom.js";
import { fromStamp, isLocal, iso, STAMP_FORM, stamp } from "./time.js";
import { button } from "./widgets.js";

/** To whole seconds, so that a range is exactly what the inputs show. */
const widened = ({ start, end }) => ({
  start: 1000 * Math.floor(start / 1000),
  end: 1000 * Math.ceil(end / 1000),
});

/**
 * `hint` shows while nothing is chosen. Each of `actions` has a `text` and an `act(span)`, and may
 * say that it `writes`, or `when()` it is offered. An act that gives something true ends the choice.
 */
export function rangeBar({ hint, actions, zoom, onChange }) {
  const inputs = { start: timeInput("From"), end: timeInput("To") };
  const offered = [...actions, { text: "Zoom in", act: zoomIn }];
  const controls = offered.map(({ text, act, writes }) => {
    const press = async () => (await act({ start: iso(range.start), end: iso(range.end) })) && set(null);
    return button(text, press, { class: writes ? "small write" : "small" });
  });
  const clear = button("Clear", () => set(null), { class: "small quiet", hidden: true });
  const advice = h("p", { class: "muted" }, "Drag over the chart, or type a range, to ", hint);
  const buttons = h("div", { class: "row", hidden: true }, controls);
  const times = h("div", { class: "row times" }, inputs.start, "to", inputs.end, clear);
  const element = h("div", { class: "spread selection" }, times, advice, buttons);
  let range = null;
  let typed = false;
  let local = isLocal();
  let shown;

  function timeInput(name) {
    const oninput = () => {
      const [start, end] = [inputs.start, inputs.end].map((input) => fromStamp(input.value));
      typed = true;
      adopt(start <= end ? { start, end } : null);
      times.classList.toggle("invalid", !range);
    };
    return h("input", { "aria-label": name, placeholder: STAMP_FORM, title: STAMP_FORM, oninput });
  }

  function adopt(chosen) {
    range = chosen;
    advice.hidden = Boolean(range);
    buttons.hidden = !range;
    clear.hidden = !range && !typed;
    onChange(range);
  }

  function fill(span) {
    for (const [end, input] of Object.entries(inputs)) input.value = stamp(span[end]);
    times.classList.remove("invalid");
  }

  function set(dragged) {
    typed = false;
    adopt(dragged && widened(dragged));
    fill(range ?? shown);
  }

  /** With nothing chosen the inputs show the chart's window, as a start for typing. */
  function update(window) {
    shown = widened(window);
    offered.forEach(({ when }, at) => (controls[at].hidden = when?.() === false));
    const isUsers = typed || Object.values(inputs).includes(document.activeElement);
    const isInOtherZone = range && local !== isLocal();
    if (!isUsers || isInOtherZone) fill(range ?? shown);
    local = isLocal();
  }

  function zoomIn() {
    zoom({ start: range.start, end: Math.max(range.end, range.start + 1000) });
    return true;
  }

  return { element, set, update };
}
