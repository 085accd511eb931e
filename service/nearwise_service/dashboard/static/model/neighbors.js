// One stored row and its neighbours. The page's address names the row.

import { h } from "../lib/dom.js";
import { button, card, empty } from "../lib/widgets.js";
import { answer } from "./answer.js";
import { comparison, nearestTo, origin } from "./comparison.js";
import { notesOf } from "./rows.js";

export function neighborsCard(model, chosen) {
  const input = h("input", { "aria-label": "Row id", placeholder: "Row id", required: true });
  const tools = h("form", { class: "row", onsubmit: find }, input, h("button", {}, "Find"));
  const body = answer(describe, () => `${chosen ? `Row ${chosen}` : "The row"} cannot be shown`);
  const about = "A stored row's nearest rows. Two rows are typically 1 apart.";
  const element = card({ title: "Neighbours", about, tools }, body.element);
  let compared, first;

  async function find(event) {
    event.preventDefault();
    const [typed, trimmed] = [input.value, input.value.trim()];
    // An id may itself begin or end with a space.
    const lookup = typed !== trimmed && model.get("observations", { id: typed });
    const { total } = await Promise.resolve(lookup).catch(() => ({}));
    if (total || trimmed) await inspect(total ? typed : trimmed);
  }

  async function describe() {
    const row = await (chosen ? model.get(["observations", chosen]) : firstRow());
    const { id, features } = row;
    const nearest = await nearestTo(model, id, [id]);
    const title = h(
      "div",
      { class: "row subject" },
      h("strong", {}, id),
      model.labels.chip(row.label),
      button("Relabel", () => model.editLabel(row), { class: "small write" }),
      button("Start a new row from it", () => model.startFrom(id), { class: "small" }),
      origin(row) && h("span", { class: "muted" }, origin(row)),
      notesOf(row) && h("code", { class: "muted" }, notesOf(row)),
    );
    if (nearest.length === 0) return [title, empty("It is the only row", "Send more rows.")];
    return [title, await comparison(model, { features, nearest, compared, compare })];
  }

  async function firstRow() {
    const [row] = (await model.get("observations", { limit: 1 })).observations;
    first = row.id;
    return row;
  }

  function compare(id) {
    compared = id;
    return body.update();
  }

  async function update() {
    await body.update();
    await model.mark(chosen ?? first);
  }

  async function inspect(id) {
    [chosen, compared] = [id, undefined];
    const search = new URLSearchParams({ row: id });
    history.replaceState(null, "", `#/models/${model.name}?${search}`);
    await update();
    body.element.focus({ preventScroll: true });
    element.scrollIntoView({ block: "nearest" });
  }

  return { element, update, inspect, current: () => chosen ?? first, isStale: () => body.stale };
}
