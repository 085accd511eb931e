// The frame of the page of a model, a monitor or a fleet.

import { ask, get, send } from "./api.js";
import { dialog } from "./dialog.js";
import { h, region } from "./dom.js";
import { live } from "./live.js";
import { button, empty, field, note, toast } from "./widgets.js";

const LOSSES = { fleet: "The monitor of every unit goes too, with its history." };

/** Queries under a resource's path. Once its page is left, they are neither sent nor answered. */
export function queries(path, signal) {
  const under = (call) => (part, details) =>
    signal.aborted ? new Promise(() => {}) : call([...path, ...[part].flat()], details);
  return { get: under(get), ask: under(ask) };
}

/** The attributes of an input for a model's or a monitor's name. */
export const NAME_INPUT = {
  name: "name",
  required: true,
  pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,127}",
  title: "Letters, digits, dots, dashes and underscores",
};

/**
 * Shows `cards`, and keeps calling `update` with the resource's state. See `live`.
 * `tools` go beside the title, and `banner` above the cards.
 */
export function resourcePage({ path, noun, signal, tools, banner, cards, update, renamable = true }) {
  const [kind, name] = path;
  const body = h("div", { class: "cards", hidden: true }, cards);
  const absence = region();
  const tool = (text, act) =>
    button(text, act, { class: "quiet write", "aria-label": `${text} ${noun}` });
  const own = [renamable && tool("Rename", rename), tool("Delete", remove)];
  const actions = h("div", { class: "row", hidden: true }, tools, own);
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

  async function rename() {
    const hint = "Its address changes too, so give the new name to whatever sends it data.";
    const renamed = await dialog({
      title: `Rename the ${noun} ${name}`,
      content: field("Name", h("input", { ...NAME_INPUT, value: name }), hint),
      action: "Rename",
      submit: (form) => send("POST", [...path, "rename"], { name: form.get("name") }),
    });
    if (renamed) location.replace(`#/${kind}/${renamed.name}`);
  }

  async function remove() {
    const deleted = await dialog({
      title: `Delete the ${noun} ${name}?`,
      content: h("p", {}, `${LOSSES[noun] ?? "All that it has stored and learned goes too."} This cannot be undone.`),
      action: "Delete",
      danger: true,
      submit: () => send("DELETE", path),
    });
    if (!deleted) return;
    location.hash = "#/";
    toast(`Deleted ${name}.`);
  }

  absence.show(note("Loading…"));
  const title = h("div", { class: "row" }, h("h1", {}, name), h("span", { class: "badge" }, noun));
  const heading = h("div", { class: "heading" }, title, actions);
  const parts = [heading, page.problem, absence.element, banner, body];
  return { ...page, element: h("div", { class: "page" }, parts) };
}
