// A point's nearest stored rows, and why one of them is as far as it is.

import { h } from "../lib/dom.js";
import { percent, someOf } from "../lib/format.js";
import { bar, button, empty, scrolling, table } from "../lib/widgets.js";
import { apart, exact } from "./values.js";

const NEIGHBORS = 8;
const FEATURES = 8;
const MADE_UP_ID = /^([0-9a-f]{12}-\d+|\d+-[0-9a-f]{10})$/;

/** A file's name, with the number that tells a later upload of that name from the first. */
export const uploadName = ({ _file, _upload }) =>
  _upload ? `${exact(_file)} (upload ${_upload})` : exact(_file);

/** Where a row came from, if it was uploaded with its file's name. */
export const origin = ({ meta }) =>
  meta?._file != null && `${uploadName(meta)}, line ${meta._line}`;

export const rowLink = ({ id }, action, title, text = id) =>
  button(text, action, { class: "link", title, "data-key": `row ${id}` });

/** A row's id with its origin, or its origin alone if the service made up the id. */
export function tracedLink(row, action, title) {
  const from = origin(row);
  if (from && MADE_UP_ID.test(row.id)) return rowLink(row, action, title, from);
  return [rowLink(row, action, title), from && h("small", { class: "origin" }, from)];
}

export async function nearestTo(model, point, exclude) {
  return (await model.ask("neighbors", { point, k: NEIGHBORS, exclude })).neighbors;
}

/**
 * Two tables: the `nearest` rows, and how `features` differ from the one whose id is `compared`,
 * or else from the first. A click on a row passes its id to `compare`.
 */
export async function comparison(model, { features, nearest, compared, compare }) {
  const current = Math.max(
    0,
    nearest.findIndex((near) => near.id === compared),
  );
  const rows = nearest.map((near) => [
    tracedLink(near, () => compare(near.id), "Explain this distance"),
    model.labels.chip(near.label),
    near.distance.toPrecision(3),
  ]);
  const list = table(["Neighbour", model.labelTitle, "#Distance"], rows, { current });
  const halves = [list, await explain(model, features, nearest[current].id)];
  return h("div", { class: "halves" }, halves.map(scrolling));
}

async function explain(model, features, id) {
  const prior = 1 / Math.max(2, model.state.stored); // The nearest of many rows is near by chance.
  const [other, { distance, shares, match_probability: match }] = await Promise.all([
    model.get(["observations", id]),
    model.ask("distance", { a: features, b: id, explain: true, prior }),
  ]);
  if (distance === 0) return empty("It is at the same point", "Pick a neighbour further down.");
  const [own, its] = [features, other.features].map((values) => new Map(Object.entries(values)));
  const agrees = (feature) => own.get(feature) === its.get(feature);
  const largest = Object.entries(shares)
    .filter(([feature]) => !agrees(feature))
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]))
    .slice(0, FEATURES);
  const rows = largest.map(([feature, share]) => [
    feature,
    ...apart(own.get(feature), its.get(feature)),
    bar(share, Math.abs(largest[0][1])),
  ]);
  const same = [...own.keys()].filter(agrees);
  const remarks = [
    match != null && `Chance of a match: ${percent(match)}, if a row typically has one.`,
    same.length > 0 && `They agree in ${someOf(same)}.`,
    largest.some(([feature]) => !own.has(feature) || !its.has(feature)) &&
      "A missing value (–) counts as the average.",
    largest.some(([, share]) => share < 0) && "A negative share offsets another's difference.",
  ];
  return h(
    "div",
    { class: "stack explanation" },
    table(["Differs in", "#This row", "#Neighbour", "#Share of distance"], rows),
    h("small", {}, remarks.filter(Boolean).join(" ")),
  );
}
