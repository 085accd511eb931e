// The features that tell the most, and dropping one.

import { send } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { h, region } from "../lib/dom.js";
import { bar, button, card, ranked, table } from "../lib/widgets.js";

const MOST_SHOWN = 200;

export function importanceCard(model) {
  const title = "Features that matter";
  const list = region({
    class: "scroll short",
    tabindex: 0,
    role: "group",
    "aria-label": "Shares",
  });
  const about = "Each feature's share in telling the labels or the numbers apart.";

  async function drop(feature) {
    const effect =
      "It leaves every stored row and the metric. This cannot be undone. " +
      "Later uploads may have it, and it plays no part. The accuracy is measured again.";
    const done = await dialog({
      title: `Drop the feature ${feature}?`,
      content: h("p", {}, effect),
      action: "Drop",
      danger: true,
      submit: () =>
        send("POST", ["models", model.name, "features", "delete"], { features: [feature] }),
    });
    if (done) model.refresh();
  }

  const dropper = (feature) =>
    button("Drop", () => drop(feature), { class: "link write", "aria-label": `Drop ${feature}` });

  async function update() {
    const shares = ranked((await model.get("importance")).importance).slice(0, MOST_SHOWN);
    const rows = shares.map(([feature, share]) => [
      feature,
      bar(share, shares[0][1]),
      shares.length > 1 && dropper(feature),
    ]);
    list.show(table(["Feature", "#Share", ""], rows));
  }

  return { element: card({ title, about, span: 5 }, list.element), update };
}
