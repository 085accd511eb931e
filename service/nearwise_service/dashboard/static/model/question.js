// A form for a new row, with its prediction, its neighbours and how it differs from them.

import { h, region } from "../lib/dom.js";
import { percent, plural, someOf } from "../lib/format.js";
import { button, card, field, note, notices, ranked } from "../lib/widgets.js";
import { answer } from "./answer.js";
import { comparison, nearestTo, origin } from "./comparison.js";
import { choosePredictions, predictFile } from "./predictions.js";
import { estimate, readCells, readNumber } from "./values.js";

const MOST_LABELS = 5;
const LEAST_SHARE = 0.005;

export function questionCard(model) {
  const inputs = new Map(); // By feature, in the order of the form.
  const grid = h("div", { class: "features" });
  const pasted = h("input", {
    "aria-label": "Paste a row",
    placeholder: "Paste a row from a spreadsheet here",
    onchange: () => paste(pasted.value),
  });
  const remark = region({ class: "stack", role: "status" });
  const body = answer(describe, () => "There is no answer");
  const actions = h(
    "div",
    { class: "row" },
    h("button", { class: "primary" }, "Predict"),
    button("Start from a stored row", () => startFrom(model.current())),
    button("Clear", () => fill(new Map()), { class: "quiet" }),
  );
  const parts = [h("div", { class: "field paste" }, pasted), grid, actions];
  const form = h("form", { class: "stack question", onsubmit, onpaste }, parts);
  const tools = button("Predict a file", () => choosePredictions(model));
  const about = "Type a new row, and leave empty what you do not know. Nothing is stored.";
  const title = "What is this most like?";
  const element = card({ title, about, tools }, form, remark.element, body.element);
  let point, compared, source, layout;

  // An answer must not be taken for that to the values that have been typed since.
  grid.oninput = () => body.element.classList.add("outdated");

  const levelsOf = (feature) =>
    Object.hasOwn(model.state.categories, feature) ? model.state.categories[feature] : undefined;

  function drawFields() {
    const wanted = JSON.stringify([model.features, model.state.categories]);
    if (layout === wanted) return;
    layout = wanted;
    const typed = new Map([...inputs].map(([feature, input]) => [feature, input.value]));
    inputs.clear();
    grid.replaceChildren(
      ...model.features.map((feature, at) => {
        const levels = levelsOf(feature);
        const list = levels && `levels-${at}`;
        const input = h("input", { value: typed.get(feature), list, autocomplete: "off" });
        const options = levels?.map((level) => h("option", { value: level }));
        const box = field(feature, input);
        if (list) box.append(h("datalist", { id: list }, options));
        inputs.set(feature, input);
        return box;
      }),
    );
  }

  function onsubmit(event) {
    event.preventDefault();
    ask();
  }

  /** Read the form, and show its answer or its mistakes. `remarks` say how it was filled in. */
  function ask(...remarks) {
    const [values, mistakes] = [[], []];
    for (const [feature, input] of inputs) {
      const text = input.value.trim();
      input.ariaInvalid = null;
      try {
        if (text) values.push([feature, levelsOf(feature) ? text : readNumber(text)]);
      } catch (error) {
        input.ariaInvalid = "true";
        mistakes.push(`${feature}: ${error.message}`);
      }
    }
    const empty = !values.length && !mistakes.length && !remarks.length;
    point = values.length && !mistakes.length ? Object.fromEntries(values) : undefined;
    compared = undefined;
    remark.show(
      remarks.filter(Boolean).map((text) => note(text)),
      notices(empty ? ["Give at least one value."] : mistakes.slice(0, 3)),
    );
    return body.update().then(() => body.element.classList.remove("outdated"));
  }

  /** Put `values` in the form. `id` is that of the stored row that they come from, if any. */
  function fill(values, how, id) {
    source = id;
    for (const [feature, input] of inputs) input.value = values.get(feature) ?? "";
    return ask(how);
  }

  async function startFrom(id) {
    const row = await model.get(["observations", id]);
    const how =
      `Filled in from ${origin(row) || `row ${id}`}. ` +
      "Change any value, or pick another under Stored rows.";
    await fill(new Map(Object.entries(row.features)), how, id);
    element.scrollIntoView({ block: "nearest" });
  }

  function onpaste(event) {
    const text = event.clipboardData.getData("text");
    if (event.target !== pasted && !text.includes("\t")) return;
    event.preventDefault();
    paste(text);
  }

  function paste(text) {
    pasted.value = "";
    const lines = readCells(text);
    if (lines.length === 0) return;
    const { features } = model;
    const byCase = new Map(features.map((feature) => [feature.toLowerCase(), feature]));
    const featureOf = (name) => (inputs.has(name) ? name : byCase.get(name.toLowerCase()));
    const headed = lines.length > 1 && lines[0].some(featureOf);
    if (headed && lines.length > 2) return predictFile(model, new File([text], "pasted rows.csv"));
    const cells = lines.at(-1);
    const refuse = (reason) => {
      fill(new Map(), "");
      remark.show(notices([`${reason} Copy one row with its line of headers.`]));
    };
    if (!headed && lines.length > 1) return refuse("These lines name none of the features.");
    const known = model.columns;
    if (!headed && !known) return refuse("No uploaded file gives the order of the columns.");
    // Without headers, the cells are all the columns of the last upload, or only its features.
    const columns = headed
      ? lines[0]
      : [features, known].find((all) => all.length === cells.length);
    if (!columns) {
      const wanted = plural(features.length, "feature");
      return refuse(`The row has ${plural(cells.length, "cell")}, and the model ${wanted}.`);
    }
    if (cells.length > columns.length) return refuse("The row has more cells than headers.");
    const unused = columns.filter((name) => name && !featureOf(name));
    const how = headed
      ? "Filled in by the headers."
      : "Filled in as the last upload had its columns.";
    const values = new Map(columns.map((name, at) => [featureOf(name), cells[at]]));
    fill(values, how + (unused.length ? ` Not used: ${someOf(unused)}.` : ""));
  }

  async function describe() {
    if (!point) return null;
    const [features, exclude] = [point, source && [source]];
    const [prediction, nearest] = await Promise.all([
      model.ask("predict", { point: features, exclude, explain: true }),
      nearestTo(model, features, exclude),
    ]);
    const compare = (id) => {
      compared = id;
      return body.update();
    };
    return [
      verdict(prediction),
      notices(prediction.doubts),
      nearest.length > 0 && (await comparison(model, { features, nearest, compared, compare })),
    ];
  }

  function verdict({ label, probabilities, value, spread, neighbors, trend, novelty }) {
    const likely = ([name, share], at) =>
      h(at ? "span" : "strong", { class: "chip" }, model.labels.chip(name), " ", percent(share));
    const [figure, margin] = estimate(value, spread);
    const shown =
      (label ?? value) == null
        ? "No stored row has a label, so there is no prediction."
        : model.numeric
          ? [h("strong", {}, figure), spread != null && `give or take ${margin}`]
          : ranked(probabilities).slice(0, MOST_LABELS).map(likely);
    const without = source ? ", without the one that you started from" : "";
    const own = 1 - neighbors.reduce((sum, near) => sum + near.weight, 0);
    const basis = [
      `From the ${plural(neighbors.length, "nearest labelled row")}${without}.`,
      trend != null && own > LEAST_SHARE && `The trend of all rows has ${percent(own)} of the say.`,
      novelty != null && `It is more unusual than ${percent(novelty)} of recent rows.`,
    ];
    return h(
      "div",
      { class: "row subject prediction" },
      h("span", { class: "muted" }, "Prediction"),
      h("div", { class: "row", role: "group", "aria-label": "Prediction" }, shown),
      neighbors.length > 0 && h("span", { class: "muted" }, basis.filter(Boolean).join(" ")),
    );
  }

  function update() {
    drawFields();
    return body.update();
  }

  return { element, update, startFrom, isStale: () => body.stale };
}
