// Modal forms.

import { h } from "./dom.js";
import { restamped } from "./time.js";
import { field, toast } from "./widgets.js";

/**
 * Resolves to what `submit(formData)` gives, or to undefined if the user cancels.
 * If `submit` throws, the form stays open with the message, so that they can put it right.
 * It cannot be confirmed until the promise `ready`, if any, is fulfilled.
 * In a form that `previews` what its fields would do, Enter in a field only renews that preview.
 */
export function dialog({
  title,
  content,
  action,
  submit = () => true,
  cancellable = true,
  dismissal = "Cancel",
  danger,
  wide,
  previews,
  ready,
}) {
  const problem = h("p", { class: "notice error", role: "alert" });
  const confirm = h("button", { class: danger ? "danger" : "primary", disabled: !!ready }, action);
  const cancel = h("button", { type: "button" }, dismissal);
  const actions = h("div", { class: "actions" }, cancellable && cancel, confirm);
  const form = h("form", {}, h("h2", {}, title), problem, content, actions);
  const element = h("dialog", { "aria-label": title, class: wide && "large" }, form);
  let attempt;

  /** A control is named after its field in the request, but the user knows it by its label. */
  function complain({ message, field, complaint }) {
    const title = field && form.elements.namedItem(field)?.labels?.[0]?.textContent;
    problem.replaceChildren(title ? `${title}: ${complaint}` : message);
    problem.scrollIntoView({ block: "nearest" });
  }

  ready?.then(() => (confirm.disabled = false), complain);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    problem.replaceChildren();
    try {
      await (attempt = submit(new FormData(form)));
      element.close();
    } catch (error) {
      attempt = undefined;
      complain(error);
    } finally {
      form.ariaBusy = null;
    }
  };
  form.onkeydown = (event) => {
    const { key, target, isComposing } = event;
    if (!previews || key !== "Enter" || isComposing || !target.matches("input, select")) return;
    event.preventDefault();
    target.blur(); // This commits what was typed.
    target.focus();
  };
  // A request that has been sent cannot be called back.
  element.oncancel = (event) => form.ariaBusy && event.preventDefault();
  cancel.onclick = () => form.ariaBusy || element.close();
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.onclose = () => {
      element.remove();
      resolve(Promise.resolve(attempt).catch(() => undefined));
    };
  });
}

/**
 * Say what an action did: in passing, or in a dialog if the service has warned of something.
 * Either offers `undo`, if there is one.
 */
export function report(summary, details, warnings, undo) {
  if (warnings.length === 0) return toast([`${summary}.`, ...details].join(" "), undo);
  const notes = [...details, ...warnings].map((note) => h("li", {}, restamped(note)));
  const content = h("ul", { class: "notes" }, notes);
  const buttons = undo
    ? { action: "Undo", submit: undo, dismissal: "Keep it" }
    : { action: "Done", cancellable: false };
  dialog({ title: summary, content, ...buttons });
}

/** Ask for a label, suggesting the `known` ones, and pass it to `submit`. `more` goes below it. */
export function askForLabel({ title, hint, value, known, required = true, more, submit }) {
  const input = h("input", { name: "label", value, required, list: "known", autocomplete: "off" });
  const options = known.map((label) => h("option", { value: label }));
  const answer = dialog({
    title,
    action: "Save",
    content: [field("Label", input, hint), h("datalist", { id: "known" }, options), more],
    submit(form) {
      const label = form.get("label").trim();
      if (required && !label) throw new Error("Type a name. Spaces alone are not one.");
      return submit(label);
    },
  });
  input.select();
  return answer;
}
