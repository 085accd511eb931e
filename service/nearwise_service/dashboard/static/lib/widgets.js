// The small parts that pages share.

import { h } from "./dom.js";
import { percent } from "./format.js";

const TOAST_MS = 8000;
let toastTimer;
let fieldCount = 0;

export function toast(message) {
  const element = document.querySelector("#toast");
  element.replaceChildren(h("p", {}, message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), TOAST_MS);
}

/** A button whose action may be asynchronous. A failure is shown as a toast. */
export function button(text, action, attributes = {}) {
  async function onclick() {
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

export const notices = (messages) => messages.map((text) => h("p", { class: "notice" }, text));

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
