// A model's page.

import { send } from "../lib/api.js";
import { askForLabel } from "../lib/dialog.js";
import { region } from "../lib/dom.js";
import { count, percent, plural } from "../lib/format.js";
import { queries, resourcePage } from "../lib/resource.js";
import { button, empty, notices, stat, toast } from "../lib/widgets.js";
import { accuracyCard } from "./accuracy.js";
import { origin } from "./comparison.js";
import { hardestCard } from "./hardest.js";
import { importanceCard } from "./importance.js";
import { byName, palette } from "./labels.js";
import { mapCard } from "./map.js";
import { neighborsCard } from "./neighbors.js";
import { questionCard } from "./question.js";
import { rowsCard } from "./rows.js";
import { confirmUndo } from "./uploads.js";
import { readNumber } from "./values.js";

export function modelPage(name, signal, query) {
  const path = ["models", name];
  let shown = null;

  // What the cards share. `update` adds what follows from the model's state.
  const model = {
    name,
    signal,
    ...queries(path, signal),
    inspect: (id) => neighbors.inspect(id),
    current: () => neighbors.current(),
    mark: (id) => map.mark(id),
    startFrom: (id) => question.startFrom(id),
    refresh() {
      shown = null;
      page.now();
    },
    async relabel(row, label) {
      await setLabel(row.id, label);
      const now = label === null ? "now has no label" : `is now labelled ${label}`;
      const which = origin(row) ? `The row of ${origin(row)},` : `Row ${row.id}`;
      toast(`${which} ${now}.`, () => setLabel(row.id, row.label));
    },
    editLabel: (row) =>
      askForLabel({
        title: `Relabel ${origin(row) || `row ${row.id}`}`,
        hint: "The metric learns from it at once. Leave it empty for no label.",
        value: row.label,
        known: model.labels.sorted,
        required: false,
        submit: (text) =>
          model.relabel(row, text ? (model.numeric ? readNumber(text) : text) : null),
      }),
  };

  async function setLabel(id, label) {
    await send("PATCH", [...path, "observations", id], { label });
    hardest.relabelled(id, label);
    model.refresh();
  }

  const takeBack = () => confirmUndo(name, model.state.undo);
  const undo = region({ class: "row" });
  const warnings = region({ class: "stack span-12" });
  const stats = region({ class: "stats span-12" }, "dl");
  const question = questionCard(model);
  const map = mapCard(model);
  const neighbors = neighborsCard(model, query.get("row") || undefined);
  const hardest = hardestCard(model);
  const overall = [accuracyCard(model), importanceCard(model), map];
  const cards = [question, ...overall, neighbors, hardest, rowsCard(model)];

  async function update(state) {
    const snapshot = JSON.stringify(state);
    const due = snapshot === shown ? cards.filter((card) => card.isStale?.()) : cards;
    if (due.length === 0) return;
    shown = snapshot;
    Object.assign(model, derived(state));
    const advice = "Drop a file of labelled rows here, or POST them to this model's /observations.";
    warnings.show(notices(state.warnings), !state.stored && empty("No rows are stored", advice));
    stats.show(summary(model));
    undo.show(state.undo && button("Undo the upload", takeBack, { class: "quiet write" }));
    for (const card of cards) card.element.hidden = !state.stored;
    try {
      if (state.stored) await Promise.all(due.map((card) => card.update()));
    } catch (error) {
      shown = null;
      throw error;
    }
  }

  const elements = [stats, warnings, ...cards].map((part) => part.element);
  const tools = undo.element;
  const page = resourcePage({ path, noun: "model", signal, tools, cards: elements, update });
  return page.element;
}

/** `columns` are those of the last file, if it had every feature. They order the `features`. */
function derived(state) {
  const numeric = state.config.target === "number";
  const known = new Set(state.features);
  const filed = new Set(state.columns);
  const columns = state.features.every((name) => filed.has(name)) ? state.columns : undefined;
  return {
    state,
    numeric,
    columns,
    features: columns?.filter((column) => known.has(column)) ?? byName(state.features),
    labels: palette(Object.keys(state.labels)),
    labelTitle: numeric ? "#Target" : "Label",
  };
}

function summary({ state, numeric }) {
  const { accuracy, seen, stored, features, categories, labels, config, version } = state;
  const target = numeric ? "a number to predict" : plural(Object.keys(labels).length, "label");
  const metric = `${config.algorithm.toUpperCase()}, version ${count(version)}`;
  const texts = Object.keys(categories).length;
  const judged = state.constraint_score;
  return [
    ...(judged && !accuracy ? constraintStats(judged) : accuracyStats(accuracy, numeric)),
    stat("Rows seen", count(seen), `${target}, ${count(stored)} stored`),
    stat("Features", count(features.length), texts ? `${count(texts)} of text; ${metric}` : metric),
  ];
}

function accuracyStats(accuracy, numeric) {
  const sample = accuracy ? `on ${plural(accuracy.rows, "recent row")}` : "needs labelled rows";
  const [learned, euclidean] = ["Learned", "Euclidean"].map((name) =>
    numeric ? `${name}: variance explained` : `${name} accuracy`,
  );
  const tone = { better: "accent", worse: "warn" }[accuracy?.verdict];
  return [
    stat(learned, percent(accuracy?.learned), accuracy ? comparison(accuracy) : sample, tone),
    stat(euclidean, percent(accuracy?.euclidean), sample),
  ];
}

function constraintStats({ learned, euclidean, constraints }) {
  const sample = `of ${plural(constraints, "constraint")}, held out`;
  return [
    stat("Learned: constraints right", percent(learned), sample),
    stat("Euclidean: constraints right", percent(euclidean), "a guess gets 50%"),
  ];
}

function comparison({ learned, euclidean, verdict, margin }) {
  const [gain, chance] = [Math.abs(learned - euclidean), margin].map((x) => (100 * x).toFixed(1));
  if (verdict === "level") {
    const within = learned === euclidean ? "" : `: ${gain} points is within chance (±${chance})`;
    return `no clear difference from Euclidean${within}`;
  }
  return `${gain} points ${verdict === "better" ? "above" : "below"} Euclidean (chance: ±${chance})`;
}
