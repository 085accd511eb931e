// The name of an alarm's fault. A person's word is a badge; the monitor's guess is a question.

import { h } from "../lib/dom.js";

/** Of an alarm, or of a label. */
export function faultText({ label, normal, fault }) {
  if (normal) return "marked normal";
  return label ?? (fault === null || fault === "unknown" ? "unknown fault" : `${fault}?`);
}

export function faultName(named) {
  const attributes =
    named.normal || named.label !== null
      ? { class: `badge label ${named.normal ? "good" : "taught"}`, title: "A person's word" }
      : { class: "guess", title: "The monitor's guess" };
  return h("span", attributes, faultText(named));
}
