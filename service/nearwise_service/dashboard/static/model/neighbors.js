// One row's nearest neighbours, and why one of them is as far as it is.

import { h, region } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { bar, button, card, empty, ranked, scrolling, table } from "../lib/widgets.js";

const NEIGHBORS = 8;

/** For each id, its `k` nearest other rows. */
export async function neighborsOf(model, ids, k) {
  if (ids.length === 0) return [];
  const answers = await model.ask(
    "neighbors",
    ids.map((point) => ({ point, k: k + 1 })),
  );
  return answers.map(({ neighbors }, at) =>
    neighbors.filter((near) => near.id !== ids[at]).slice(0, k),
  );
}

export function neighborsCard(model) {
  const input = h("input", { "aria-label": "Row id", placeholder: "Row id", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    inspect(input.value);
  };
  const tools = h("form", { class: "row", onsubmit }, input, h("button", {}, "Find"));
  const body = region({ class: "stack" });
  const about = "The nearest stored rows. Two rows are typically 1 apart.";
  const element = card({ title: "Neighbours", about, tools }, body.element);
  let chosen, compared;
  let turn = 0;

  async function update() {
    const mine = ++turn;
    let id = chosen;
    let content;
    try {
      id ??= (await model.get("observations", { limit: 1 })).observations[0].id;
      content = await describe(id);
    } catch (error) {
      const advice = " Click a row on the map, or enter another id.";
      content = empty(`Row ${id ?? ""} cannot be shown`, error.message, advice);
    }
    if (mine !== turn) return;
    body.show(content);
    await model.mark(id);
  }

  async function describe(id) {
    const row = await model.get(["observations", id]);
    const [nearest] = await neighborsOf(model, [id], NEIGHBORS);
    const title = h(
      "div",
      { class: "row subject" },
      h("strong", {}, row.id),
      model.labels.chip(row.label),
      button("Relabel", () => model.editLabel(row), { class: "small write" }),
      row.meta != null && h("code", { class: "muted" }, JSON.stringify(row.meta)),
    );
    if (nearest.length === 0) return [title, empty("It is the only row", "Send more rows.")];
    const current = Math.max(
      0,
      nearest.findIndex((near) => near.id === compared),
    );
    const rows = nearest.map((near) => [
      button(near.id, () => compare(near.id), { class: "link", title: "Explain this distance" }),
      model.labels.chip(near.label),
      near.distance.toPrecision(3),
    ]);
    const list = table(["Neighbour", "Label", "#Distance"], rows, { current });
    const halves = [list, await explain(row, nearest[current].id)];
    return [title, h("div", { class: "halves" }, halves.map(scrolling))];
  }

  async function explain(row, id) {
    const [other, { distance, shares }] = await Promise.all([
      model.get(["observations", id]),
      model.ask("distance", { a: row.id, b: id, explain: true }),
    ]);
    if (distance === 0)
      return empty(`${id} is at the same point`, "Pick a neighbour further down.");
    const largest = ranked(shares)
      .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]))
      .slice(0, NEIGHBORS);
    const rows = largest.map(([feature, share]) => [
      feature,
      number(row.features[feature]),
      number(other.features[feature]),
      bar(share, Math.abs(largest[0][1])),
    ]);
    const offsets = largest.some(([, share]) => share < 0);
    return [
      table(["Feature", "#This row", "#Neighbour", "#Share of distance"], rows),
      offsets && h("small", {}, "A negative share offsets another feature's difference."),
    ];
  }

  function compare(id) {
    compared = id;
    return update();
  }

  async function inspect(id) {
    [chosen, compared] = [id, undefined];
    await update();
    body.element.focus({ preventScroll: true });
    element.scrollIntoView({ block: "nearest" });
  }

  return { element, update, inspect };
}
