// The features that the metric weighs most.

import { region } from "../lib/dom.js";
import { bar, card, ranked, table } from "../lib/widgets.js";

const MOST_SHOWN = 200;

export function importanceCard(model) {
  const title = "Features that matter";
  const list = region({
    class: "scroll short",
    tabindex: 0,
    role: "group",
    "aria-label": "Shares",
  });
  const about = "Each feature's share of the metric, for a move of one deviation.";

  async function update() {
    const shares = ranked((await model.get("importance")).importance).slice(0, MOST_SHOWN);
    const rows = shares.map(([feature, share]) => [feature, bar(share, shares[0][1])]);
    list.show(table(["Feature", "#Share"], rows));
  }

  return { element: card({ title, about, span: 5 }, list.element), update };
}
