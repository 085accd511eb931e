// The small parts that pages share.

import { h } from "./dom.js";
import { percent } from "./format.js";
import { isLocal, restamped, setLocal } from "./time.js";

const TOAST_MS = 8000;
let toastTimer;
let fieldCount = 0;

/** Say something in passing. With `undo`, a function, there is a button that calls it. */
export function toast(message, undo) {
  const element = document.querySelector("#toast");
  const takeBack = async () => {
    element.replaceChildren();
    await undo();
    toast("Undone.");
  };
  element.replaceChildren(h("p", {}, message, undo && button("Undo", takeBack, { class: "link" })));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), TOAST_MS);
}

/** A button whose action may be asynchronous. A failure is shown as a toast. */
export function button(text, action, attributes = {}) {
  async function onclick({ detail: clicks }) {
    // The first click of a double click may have moved another row's button under the pointer.
    if (clicks > 1 && this.classList.contains("write")) return;
    try {
      await action();
    } catch (error) {
      toast(error.message);
    }
  }
  const key = attributes["aria-label"] ?? text;
  return h("button", { type: "button", "data-key": key, onclick, ...attributes }, text);
}

export function field(label, control, hint) {
  const id = (control.id = `field-${++fieldCount}`);
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  const help = hint && h("small", { id: `${id}-hint` }, hint);
  return h("div", { class: "field" }, h("label", { for: id }, label), control, help);
}

export function card({ title, about, tools, span }, ...content) {
  const words = h("div", {}, h("h2", {}, title), about && h("p", { class: "muted" }, about));
  const header = h("header", { class: "spread" }, words, tools);
  return h("section", { class: `card span-${span ?? 12}`, "aria-label": title }, header, content);
}

export const empty = (title, ...advice) =>
  h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice));

export const note = (...words) => h("p", { class: "muted" }, words);

export const notices = (messages) =>
  messages.map((text) => h("p", { class: "notice" }, restamped(text)));

/** A list of terms and their values, from [term, ...value] arrays. A false one is left out. */
export function facts(...entries) {
  const fact = ([term, ...value]) => [h("dt", {}, term), h("dd", {}, value)];
  return h("dl", { class: "facts" }, entries.filter(Boolean).map(fact));
}

/** Content that is hidden until its title is pressed. */
export const fold = (title, ...content) =>
  h("details", { "data-key": title }, h("summary", {}, title), h("div", { class: "stack" }, content));

/** A menu of `options`, which are [value, text] pairs. */
export function menu(options, chosen, attributes = {}) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("select", attributes, options.map(option));
}

/** The choice of UTC or local times. `refresh` draws the page in them. */
export function zoneChoice(refresh) {
  const onchange = ({ target }) => {
    setLocal(target.value === "local");
    refresh();
  };
  const zones = Object.entries({ UTC: "Times in UTC", local: "Local times" });
  return menu(zones, isLocal() ? "local" : "UTC", { "aria-label": "Time zone", onchange });
}

/** A radio button in a box, with a title and a line about it. */
export function choice(title, about, attributes) {
  const words = [h("strong", {}, title), h("small", {}, about)];
  return h("label", { class: "choice" }, h("input", { type: "radio", ...attributes }), words);
}

export function stat(title, value, detail, tone = "") {
  const values = [h("dd", { class: "value" }, value), h("dd", { class: "muted" }, detail)];
  return h("div", { class: `card stat ${tone}` }, h("dt", {}, title), values);
}

/** `columns` are titles, of which "#" first marks one of numbers. `rows` are arrays of cells. */
export function table(columns, rows, { current } = {}) {
  const kind = (at) => (columns[at].startsWith("#") ? "number" : null);
  const titles = columns.map((title, at) =>
    h("th", { scope: "col", class: kind(at) }, title.replace(/^#/, "")),
  );
  const line = (cells, place) =>
    h(
      "tr",
      { "aria-current": place === current && "true" },
      cells.map((cell, at) => h("td", { class: kind(at) }, cell)),
    );
  return h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows.map(line)));
}

/** Content that scrolls sideways when it is too wide for its card. */
export const scrolling = (content) => h("div", { class: "scroll" }, content);

/** A share as a bar and a figure. The bar is full at `most`. */
export function bar(share, most) {
  const width = `${most > 0 ? Math.round((100 * Math.abs(share)) / most) : 0}%`;
  const fill = h("span", { class: share < 0 && "negative", style: { width } });
  return h("div", { class: "bar" }, h("span", {}, fill), percent(share));
}

/** The entries of {name: share}, largest first. An object reorders names that are numbers. */
export const ranked = (shares) => Object.entries(shares).sort((a, b) => b[1] - a[1]);
