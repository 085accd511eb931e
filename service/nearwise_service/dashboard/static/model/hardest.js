// The rows that the metric fits worst, with the means to correct their labels.

import { h, region } from "../lib/dom.js";
import { button, card, empty, scrolling, table } from "../lib/widgets.js";
import { neighborsOf } from "./neighbors.js";

const PAGE = 10;
const MOST = 100;
const VOTERS = 5;

export function hardestCard(model) {
  const body = region({ class: "stack" });
  const about = "They sit on a boundary between labels, or their label is wrong.";
  let limit = PAGE;

  function line(row, nearest) {
    const { id } = row;
    const [label, votes] = favourite(nearest);
    const disputed = label !== undefined && label !== row.label;
    const tally = h("span", { class: "muted" }, `${votes} of ${nearest.length}`);
    const control = (text, name, action) =>
      button(text, action, { class: "small write", "aria-label": name, title: name });
    return [
      button(id, () => model.inspect(id), { class: "link", title: "Show its neighbours" }),
      model.labels.chip(row.label),
      label !== undefined && h("div", { class: "row" }, model.labels.chip(label), tally),
      h(
        "div",
        { class: "row end" },
        disputed && control("Accept", `Accept ${label} for ${id}`, () => model.relabel(id, label)),
        control("Relabel", `Relabel ${id}`, () => model.editLabel(row)),
      ),
    ];
  }

  async function update() {
    const { observations: rows } = await model.get("hardest", { limit });
    if (rows.length === 0) {
      return body.show(empty("No row has a label", "Pick a row on the map, and relabel it."));
    }
    const nearest = await neighborsOf(
      model,
      rows.map((row) => row.id),
      VOTERS,
    );
    const lines = rows.map((row, at) => line(row, nearest[at]));
    const more = () => {
      limit += PAGE;
      return update();
    };
    body.show(
      scrolling(table(["Row", "Label", "Neighbours say", "#"], lines)),
      rows.length === limit && limit < MOST && button("Show more", more, { class: "quiet" }),
    );
  }

  return { element: card({ title: "Hardest rows", about }, body.element), update };
}

/** The commonest label among some rows and its count. The nearest wins a tie. */
function favourite(nearest) {
  const votes = new Map();
  for (const { label } of nearest) {
    if (label !== null) votes.set(label, (votes.get(label) ?? 0) + 1);
  }
  return [...votes].sort((a, b) => b[1] - a[1])[0] ?? [];
}
