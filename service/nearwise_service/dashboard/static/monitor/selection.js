// What can be done with a range of a monitor's time.

import { h } from "../lib/dom.js";
import { rangeBar } from "../lib/range.js";
import { setBaseline } from "./baseline.js";
import { labelFault } from "./labels.js";
import { markNormal } from "./marks.js";

export function selectionBar(monitor, { zoom, onChange }) {
  const change = (text, act) => ({ text, act: (span) => act(monitor, span), writes: true });
  const rescore = (_, span) => monitor.change("POST", "rescore", span);
  const actions = [
    change("Set as baseline", setBaseline),
    change("Label a fault", labelFault),
    change("Mark as normal", markNormal),
    { ...change("Rescore these", rescore), when: () => monitor.state.stale.length > 0 },
    { text: "Find similar", act: (span) => void monitor.search(span) },
  ];
  const hint = [
    h("span", { class: "write" }, "set the baseline, label a fault, mark as normal, "),
    "zoom or find similar stretches.",
  ];
  return rangeBar({ hint, actions, zoom, onChange });
}
