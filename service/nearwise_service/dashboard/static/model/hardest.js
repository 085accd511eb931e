// The rows that their neighbours dispute most, with the means to correct their labels.

import { h, region } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { button, card, empty, scrolling, table } from "../lib/widgets.js";
import { tracedLink } from "./comparison.js";

const PAGE = 10;
const MOST = 100;

/** The list holds still under the pointer, and a corrected row keeps its place until it is renewed. */
export function hardestCard(model) {
  const body = region({ class: "stack" });
  const about = "They sit on a boundary, or their label is wrong.";
  const element = card({ title: "Hardest rows", about }, body.element);
  const corrections = new Map(); // The labels given since the list was fetched, by id.
  let limit = PAGE;
  let rows, seen, held;
  element.classList.add("hardest");

  function line(row) {
    const { id, suggest } = row;
    const label = corrections.has(id) ? corrections.get(id) : row.label;
    const control = (text, name, action) =>
      button(text, action, { class: "small write", "aria-label": name, title: name });
    // A measurement is not to be replaced by an estimate.
    const disputed = !model.numeric && suggest !== null && suggest !== label;
    const accept = () => model.relabel(row, suggest);
    const controls =
      label === row.label
        ? [
            disputed ? control("Accept", `Accept ${suggest} for ${id}`, accept) : h("span"),
            control("Relabel", `Relabel ${id}`, () => model.editLabel(row)),
          ]
        : [
            h("span", { class: "muted" }, "Changed"),
            control("Undo", `Undo for ${id}`, () => model.relabel({ id, label }, row.label)),
          ];
    return [
      tracedLink(row, () => model.inspect(id), "Show its neighbours"),
      model.labels.chip(label),
      suggest !== null && model.labels.chip(suggest),
      percent(row.disagreement),
      h("div", { class: "controls" }, controls),
    ];
  }

  function draw() {
    if (rows.length === 0) {
      return body.show(empty("No row has a label", "Pick a row on the map, and relabel it."));
    }
    const more = () => {
      limit += PAGE;
      return renew();
    };
    const says = `${model.numeric ? "#" : ""}Neighbours say`;
    const titles = ["Row", model.labelTitle, says, "#Disagreement", "#"];
    body.show(
      scrolling(table(titles, rows.map(line))),
      h(
        "div",
        { class: "row" },
        rows.length === limit && limit < MOST && button("Show more", more, { class: "quiet" }),
        held && button("Renew the list", renew, { class: "quiet" }),
      ),
    );
  }

  async function renew() {
    rows = (await model.get("hardest", { limit })).observations;
    [seen, held] = [model.state.seen, false];
    corrections.clear();
    draw();
  }

  function update() {
    const reviewing = corrections.size > 0 && seen === model.state.seen;
    held = Boolean(rows) && (reviewing || element.matches(":hover"));
    return held ? draw() : renew();
  }

  function relabelled(id, label) {
    if (!rows?.some((row) => row.id === id)) return;
    corrections.set(id, label);
    draw();
  }

  return { element, update, relabelled, isStale: () => held };
}
