// What a person tells a monitor of its past: labels, marks of normal running, and accepted drifts.
// A `subject` is {start, end} or {alarm}.

import { askForLabel, dialog, report } from "../lib/dialog.js";
import { h, region } from "../lib/dom.js";
import { count, plural, someOf } from "../lib/format.js";
import { between, stamp } from "../lib/time.js";
import { button, card, empty, note, table } from "../lib/widgets.js";
import { largestMoves } from "./drift.js";
import { stretchLink } from "./episodes.js";
import { faultName } from "./faults.js";

const MOVES_NAMED = 3;

const nounOf = ({ accepted, normal }) => (accepted ? "acceptance" : normal ? "mark" : "label");
const forget = (monitor, id) => monitor.change("DELETE", ["labels", id]);

/** Its own faults' names, and those of its fleet. */
export const knownNames = ({ state }) => [
  ...new Set([...Object.keys(state.labels), ...state.adopted.map(({ label }) => label)]),
];

export async function labelFault(monitor, subject, value) {
  const saved = await askForLabel({
    title: `Label ${subject.alarm ? `alarm ${subject.alarm}` : between(subject)}`,
    hint: "The monitor gives this name to faults like it. If all was well, mark it as normal instead.",
    value,
    known: knownNames(monitor),
    submit: (label) => monitor.change("POST", "labels", { ...subject, label }),
  });
  if (!saved) return false;
  const { id, rows, label, warnings } = saved;
  report(`Labelled ${plural(rows, "reading")} as ${label}`, [], warnings, () => forget(monitor, id));
  return true;
}

async function rename(monitor, { id, label: old }) {
  const namesakes = monitor.labels.filter(({ label }) => label === old).map((each) => each.id);
  const all = h("input", { type: "checkbox" });
  const offer = `Rename all ${namesakes.length} labels of this name`;
  const patch = (each, body) => monitor.change("PATCH", ["labels", each], body);
  const saved = await askForLabel({
    title: `Rename the label ${old}`,
    value: old,
    known: knownNames(monitor),
    more: namesakes.length > 1 && h("label", { class: "row" }, all, offer),
    submit: (label) => patch(id, { label, all: all.checked }),
  });
  if (!saved) return;
  // One by one, since other labels may have had the new name already.
  const renamed = all.checked ? namesakes : [id];
  const undo = () => Promise.all(renamed.map((each) => patch(each, { label: old })));
  report(`Renamed ${old} to ${saved.label}`, [], saved.warnings, undo);
}

function remove(monitor, given) {
  const effect = given.accepted
    ? "Readings are judged from the earlier levels again, so the drift may open anew."
    : `The monitor forgets what it learned from ${between(given)}.`;
  return dialog({
    title: given.normal ? `Remove the ${nounOf(given)}?` : `Remove the label ${given.label}?`,
    content: h("p", {}, effect),
    action: "Remove",
    danger: true,
    submit: () => forget(monitor, given.id),
  });
}

/** The buttons that correct a label or a mark. `spelled` ones say which, for use outside the list. */
export function labelTools(monitor, given, { spelled } = {}) {
  const noun = nounOf(given);
  const tool = (text, act) =>
    button(spelled ? `${text} the ${noun}` : text, () => act(monitor, given), {
      class: spelled ? "small write" : "small quiet write",
      "aria-label": `${text} ${given.label ?? `the ${noun}`}`,
      "data-key": `${text} ${given.id}`,
    });
  return [!given.normal && tool("Rename", rename), tool("Remove", remove)];
}

export function labelsCard(monitor) {
  const body = region({ class: "scroll tall labels" });
  const moves = ({ accepted, warnings }) =>
    accepted && h("small", {}, warnings[0] ?? largestMoves(accepted, monitor.state.baseline, MOVES_NAMED));
  const line = (given) => [
    [faultName(given), moves(given)],
    [stretchLink(monitor, given, stamp(given.start)), h("small", {}, `to ${stamp(given.end)}`)],
    given.accepted ? "–" : count(given.rows),
    h("div", { class: "row end" }, labelTools(monitor, given)),
  ];

  function adoption([label, taught]) {
    const teachers = [...new Set(taught.map((each) => each.monitor))];
    return note(faultName({ label }), ` was learned on ${someOf(teachers)}.`);
  }

  function update() {
    body.show(
      monitor.labels.length
        ? table(["Label", "Start", "#Readings", "#"], monitor.labels.map(line))
        : empty("No faults are labelled", "Drag over one on the chart, or label an alarm."),
      [...Map.groupBy(monitor.state.adopted, ({ label }) => label)].map(adoption),
    );
  }

  const about = "Named faults, marks and accepted drifts. Each stays with its time.";
  return { element: card({ title: "Labels", about, span: 6 }, body.element), update };
}
