// A chosen range of time, dragged or typed, and what can be done with it.

import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { between, fromStamp, isLocal, iso, STAMP_FORM, stamp } from "../lib/time.js";
import { button } from "../lib/widgets.js";
import { setBaseline } from "./baseline.js";
import { similarEpisodes } from "./episodes.js";
import { labelFault } from "./labels.js";
import { markNormal } from "./marks.js";

/** To whole seconds, so that a range is exactly what the inputs show. */
const widened = ({ start, end }) => ({
  start: 1000 * Math.floor(start / 1000),
  end: 1000 * Math.ceil(end / 1000),
});

export function selectionBar(monitor, { zoom, onChange }) {
  const inputs = { start: timeInput("From"), end: timeInput("To") };
  const picked = () => ({ start: iso(range.start), end: iso(range.end) });
  const action = (text, act, kind = "") =>
    button(text, () => act(picked()), { class: `small ${kind}` });
  const change = (text, act) =>
    action(text, async (span) => (await act(monitor, span)) && set(null), "write");
  const rescorer = change("Rescore these", (_, span) => monitor.change("POST", "rescore", span));
  const actions = [
    change("Set as baseline", setBaseline),
    change("Label a fault", labelFault),
    change("Mark as normal", markNormal),
    rescorer,
    action("Find similar", findSimilar),
    action("Zoom in", zoomIn),
  ];
  const clear = button("Clear", () => set(null), { class: "small quiet", hidden: true });
  const hint = h(
    "p",
    { class: "muted" },
    "Drag over the chart, or type a range, to ",
    h("span", { class: "write" }, "set the baseline, label a fault, mark as normal, "),
    "zoom or find similar episodes.",
  );
  const buttons = h("div", { class: "row", hidden: true }, actions);
  const times = h("div", { class: "row times" }, inputs.start, "to", inputs.end, clear);
  const element = h("div", { class: "spread selection" }, times, hint, buttons);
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
    hint.hidden = Boolean(range);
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
    rescorer.hidden = monitor.state.stale.length === 0;
    const isUsers = typed || Object.values(inputs).includes(document.activeElement);
    const isInOtherZone = range && local !== isLocal();
    if (!isUsers || isInOtherZone) fill(range ?? shown);
    local = isLocal();
  }

  function zoomIn() {
    zoom({ start: range.start, end: Math.max(range.end, range.start + 1000) });
    set(null);
  }

  async function findSimilar(span) {
    const content = await similarEpisodes(monitor, span);
    await dialog({ title: `Like ${between(span)}`, content, action: "Close", cancellable: false });
  }

  return { element, set, update };
}
