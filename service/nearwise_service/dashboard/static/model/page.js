// A model's page.

import { send } from "../lib/api.js";
import { askForLabel } from "../lib/dialog.js";
import { region } from "../lib/dom.js";
import { count, percent, plural } from "../lib/format.js";
import { queries, resourcePage } from "../lib/resource.js";
import { empty, notices, stat, toast } from "../lib/widgets.js";
import { accuracyCard } from "./accuracy.js";
import { hardestCard } from "./hardest.js";
import { importanceCard } from "./importance.js";
import { palette } from "./labels.js";
import { mapCard } from "./map.js";
import { neighborsCard } from "./neighbors.js";

export function modelPage(name, signal) {
  const path = ["models", name];
  let shown = null;

  // What the cards share. `state` and `labels` follow the service.
  const model = {
    signal,
    state: null,
    labels: null,
    ...queries(path, signal),
    inspect: (id) => neighbors.inspect(id),
    mark: (id) => map.mark(id),
    async relabel(id, label) {
      await send("PATCH", [...path, "observations", id], { label: label || null });
      toast(label ? `Row ${id} is now labelled ${label}.` : `Row ${id} now has no label.`);
      page.now();
    },
    editLabel: ({ id, label }) =>
      askForLabel({
        title: `Relabel row ${id}`,
        hint: "The metric learns from it at once. Leave it empty for no label.",
        value: label,
        known: Object.keys(model.state.labels),
        required: false,
        submit: (text) => model.relabel(id, text),
      }),
  };

  const warnings = region({ class: "stack span-12" });
  const stats = region({ class: "stats span-12" }, "dl");
  const map = mapCard(model);
  const neighbors = neighborsCard(model);
  const cards = [accuracyCard(model), importanceCard(model), map, neighbors, hardestCard(model)];

  async function update(state) {
    const snapshot = JSON.stringify(state);
    if (snapshot === shown) return;
    Object.assign(model, { state, labels: palette(Object.keys(state.labels)) });
    const advice = "Drop a file of labelled rows here, or POST them to this model's /observations.";
    warnings.show(notices(state.warnings), !state.stored && empty("No rows are stored", advice));
    stats.show(summary(state));
    for (const card of cards) card.element.hidden = !state.stored;
    if (state.stored) await Promise.all(cards.map((card) => card.update()));
    shown = snapshot;
  }

  const elements = [stats, warnings, ...cards].map((part) => part.element);
  const page = resourcePage({ path, noun: "model", signal, cards: elements, update });
  return page.element;
}

function summary({ accuracy, seen, stored, features, labels, config, version }) {
  const sample = accuracy ? `on ${plural(accuracy.rows, "recent row")}` : "needs labelled rows";
  const shape = `${plural(Object.keys(labels).length, "label")}, ${count(stored)} stored`;
  const metric = `${config.algorithm.toUpperCase()}, version ${count(version)}`;
  return [
    stat("Learned accuracy", percent(accuracy?.learned), comparison(accuracy) ?? sample, "accent"),
    stat("Euclidean accuracy", percent(accuracy?.euclidean), sample),
    stat("Rows seen", count(seen), shape),
    stat("Features", count(features.length), metric),
  ];
}

function comparison(accuracy) {
  if (!accuracy) return null;
  const shown = (share) => parseFloat(percent(share));
  const gain = shown(accuracy.learned) - shown(accuracy.euclidean);
  if (Math.abs(gain) < 0.05) return "level with Euclidean";
  return `${Math.abs(gain).toFixed(1)} points ${gain > 0 ? "above" : "below"} Euclidean`;
}
