// A file of new rows, which comes back with predictions.

import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { percent, plural } from "../lib/format.js";
import { note, table } from "../lib/widgets.js";
import { fileOptions, latestAnswer, sendFile } from "../upload/options.js";
import { rowLink } from "./comparison.js";
import { estimate } from "./values.js";

const ROWS_SHOWN = 50;
const COLUMNS_SHOWN = 30;
const ADDED = 6; // The last columns of the answer are the model's.

export function choosePredictions(model) {
  const input = h("input", { type: "file", onchange: () => predictFile(model, input.files[0]) });
  input.click();
}

export function predictFile(model, file) {
  const post = (format, read) =>
    sendFile(["models", model.name, "predictions"], file, { ...options.query(), format }, { read });
  const options = fileOptions(() => outcome.run(() => post("json")));
  const outcome = latestAnswer(render, options.refusal);

  function inspect(id) {
    outcome.element.closest("dialog").close();
    return model.inspect(id);
  }

  function render({ columns, rows, nearest_ids: ids, warnings }) {
    const doubted = rows.some((cells) => cells.at(-1));
    const own = (cells) => cells.slice(1, -ADDED).slice(0, COLUMNS_SHOWN);
    const line = (cells, at) => {
      const [prediction, certainty, nearest, distance, novelty, warning] = cells.slice(-ADDED);
      const id = ids[at];
      return [
        cells[0],
        ...(model.numeric
          ? estimate(prediction, certainty)
          : [prediction != null && model.labels.chip(prediction), percent(certainty)]),
        id != null && rowLink({ id }, () => inspect(id), "Show that row", nearest),
        distance?.toPrecision(3),
        percent(novelty),
        ...(doubted ? [warning && h("div", { class: "doubt" }, warning)] : []),
        ...own(cells).map((cell) => String(cell ?? "")),
      ];
    };
    const certainty = model.numeric ? "#Give or take" : "#Probability";
    const titles = ["#Line", "Prediction", certainty, "Nearest", "#Distance", "#Novelty"];
    if (doubted) titles.push("Warning");
    const names = own(columns).map((name) => ` ${name}`); // A name may begin with "#".
    const rest = rows.length > ROWS_SHOWN && ` The first ${ROWS_SHOWN} are shown.`;
    return [
      h("p", { class: "subject" }, h("strong", {}, `${plural(rows.length, "row")}.`), rest),
      warnings.map((text) => h("p", { class: "notice" }, options.pressable(text))),
      h(
        "div",
        { class: "scroll sheet" },
        table([...titles, ...names], rows.slice(0, ROWS_SHOWN).map(line)),
      ),
    ];
  }

  async function download() {
    const href = URL.createObjectURL(await post("csv", (response) => response.blob()));
    const stem = file.name.replace(/(\.\w+)?(\.gz)?$/i, "");
    h("a", { href, download: `${stem}-predictions.csv` }).click();
    URL.revokeObjectURL(href);
  }

  outcome.element.append(note("Reading the file…"));
  options.use("predictions");
  return dialog({
    title: `Predictions for ${file.name}`,
    action: "Download",
    dismissal: "Close",
    wide: true,
    previews: true,
    content: h("div", { class: "stack reading" }, options.element, outcome.element),
    submit: download,
  });
}
