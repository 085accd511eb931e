// The frame of a model's or a monitor's page.

import { ask, get, send } from "./api.js";
import { dialog } from "./dialog.js";
import { h, region } from "./dom.js";
import { live } from "./live.js";
import { button, empty, toast } from "./widgets.js";

/** Queries under a resource's path. Once its page is left, they are neither sent nor answered. */
export function queries(path, signal) {
  const under = (call) => (part, details) =>
    signal.aborted ? new Promise(() => {}) : call([...path, ...[part].flat()], details);
  return { get: under(get), ask: under(ask) };
}

/** Shows `cards`, and keeps calling `update` with the resource's state. See `live`. */
export function resourcePage({ path, noun, signal, tools, cards, update }) {
  const [, name] = path;
  const body = h("div", { class: "cards", hidden: true }, cards);
  const absence = region();
  const remover = button("Delete", remove, {
    class: "quiet write",
    "aria-label": `Delete ${noun}`,
  });
  const actions = h("div", { class: "row", hidden: true }, tools, remover);
  const page = live(signal, async () => {
    const state = await get(path).catch((error) => {
      if (error.status !== 404) throw error;
    });
    if (signal.aborted) return;
    body.hidden = actions.hidden = !state;
    absence.show(!state && missing());
    if (state) await update(state);
  });

  function missing() {
    const home = h("a", { href: "#/" }, "see what there is");
    return empty(`There is no ${noun} named ${name}`, "Drop a file to create it, or ", home, ".");
  }

  async function remove() {
    const deleted = await dialog({
      title: `Delete the ${noun} ${name}?`,
      content: h("p", {}, "All that it has stored and learned goes too. This cannot be undone."),
      action: "Delete",
      danger: true,
      submit: () => send("DELETE", path),
    });
    if (!deleted) return;
    location.hash = "#/";
    toast(`Deleted ${name}.`);
  }

  absence.show(h("p", { class: "muted" }, "Loading…"));
  const title = h("div", { class: "row" }, h("h1", {}, name), h("span", { class: "badge" }, noun));
  const heading = h("div", { class: "heading" }, title, actions);
  const element = h("div", { class: "page" }, heading, page.problem, absence.element, body);
  return { ...page, element };
}
