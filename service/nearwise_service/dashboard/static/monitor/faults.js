// An alarm in a few words. A person's name for it is a badge; the monitor's guess is a question.

import { h } from "../lib/dom.js";
import { duration, ms } from "../lib/time.js";

const LEADING_TAGS = 3;
const LEAST_SHARE = 0.1;

/** Of an alarm, or of a label. */
export function faultText({ label, normal, fault, kind, accepted, reason }) {
  if (normal) return accepted || reason === "accepted" ? "drift accepted" : "marked normal";
  if (label != null) return label;
  if (fault !== null && fault !== "unknown") return `${fault}?`;
  return kind === "drift" ? "unknown cause" : "unknown fault";
}

export function faultName(named) {
  const attributes =
    named.normal || named.label != null
      ? { class: `badge label ${named.normal ? "good" : "taught"}`, title: "A person's word" }
      : { class: "guess", title: "The monitor's guess" };
  return h("span", attributes, faultText(named));
}

/** Its fault's name, after a badge if it is a drift. */
export const alarmName = (alarm) => [
  alarm.kind === "drift" && [h("span", { class: "badge warn" }, "Drift"), " "],
  faultName(alarm),
];

export const alarmTitle = ({ kind, id }) => `${kind === "drift" ? "Drift" : "Alarm"} ${id}`;

export const alarmLength = ({ start, end }) =>
  end ? duration(ms(end) - ms(start)) : h("span", { class: "badge bad" }, "Open");

export const leadingTags = ({ tags }) =>
  tags
    .filter(({ share }, place) => place === 0 || share >= LEAST_SHARE)
    .slice(0, LEADING_TAGS)
    .map(({ tag }) => tag)
    .join(", ");

export const needsAttention = ({ acknowledged, normal }) => !acknowledged && !normal;

export const hasWorsened = ({ notices }) => notices > 1;
