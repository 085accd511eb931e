// The stored rows, a page at a time, each with the line of the file that it came from.

import { send } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { h, region } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { button, card, empty, menu, table, toast } from "../lib/widgets.js";
import { answer } from "./answer.js";
import { rowLink, uploadName } from "./comparison.js";
import { exact } from "./values.js";

const PAGE = 15;
const MOST_FEATURES = 60;
const MOST_LABELS = 200;
const ORIGIN = ["_file", "_upload", "_line"];

/** A row's meta as text, without its origin. */
export function notesOf({ meta }) {
  if (meta == null) return null;
  if (typeof meta !== "object" || Array.isArray(meta)) return exact(meta);
  const own = Object.entries(meta).filter(([key]) => !ORIGIN.includes(key));
  return own.map(([key, value]) => `${key}: ${exact(value)}`).join(", ") || null;
}

export function rowsCard(model) {
  const filter = {}; // `label`; `upload`, with its `_file` and `_upload`; and `_line`.
  const controls = region({ class: "row" });
  const line = h("input", {
    type: "number",
    min: 1,
    "aria-label": "Line of the file",
    placeholder: "Line of the file",
    oninput: () => narrow({ _line: line.value ? line.valueAsNumber : undefined }),
  });
  const body = answer(describe, () => "The rows cannot be shown");
  const about = "In the order that they were learned. Click a row for its neighbours.";
  const tools = h("div", { class: "row filters" }, controls.element, line);
  const element = card({ title: "Stored rows", about, tools }, body.element);
  let starts = [null]; // The cursors of the pages up to the one that is shown.

  function narrow(changes) {
    Object.assign(filter, changes);
    return turnTo([null]);
  }

  function turnTo(cursors) {
    starts = cursors;
    return update();
  }

  async function describe() {
    const { label, upload, _line } = filter;
    const where = (upload ?? _line) === undefined ? null : JSON.stringify({ ...upload, _line });
    const cursors = starts;
    const query = { limit: PAGE, after: cursors.at(-1), label, where };
    const { observations: rows, next, total } = await model.get("observations", query);
    if (rows.length === 0 && cursors.length > 1) {
      starts = [null];
      return describe();
    }
    if (rows.length === 0) return empty("No stored row matches", "It may have left the memory.");
    const first = (cursors.length - 1) * PAGE;
    const range = `${count(first + 1)} to ${count(first + rows.length)} of ${count(total)}`;
    const turn = (text, to, disabled) =>
      button(text, () => turnTo(to), { class: "small", disabled, "data-pages": to.join() });
    const rest = model.state.features.length - MOST_FEATURES;
    return [
      h("div", { class: "scroll sheet" }, sheet(rows)),
      h(
        "div",
        { class: "row" },
        turn("Previous", cursors.slice(0, -1), cursors.length === 1),
        turn("Next", [...cursors, next], next === null),
        h("span", { class: "muted" }, range, rest > 0 && `, without ${plural(rest, "feature")}`),
      ),
    ];
  }

  function sheet(rows) {
    const { categories } = model.state;
    const fileLink = ({ _file, _upload = null }) =>
      button(uploadName({ _file, _upload }), () => narrow({ upload: { _file, _upload } }), {
        class: "link",
        title: "Show only this upload",
      });
    const featureColumn = (name) => [
      `${Object.hasOwn(categories, name) ? " " : "#"}${name}`,
      ({ features }) => exact(Object.hasOwn(features, name) ? features[name] : null),
    ];
    const traced = rows.some(({ meta }) => meta?._file != null);
    const columns = [
      ["Row", (row) => rowLink(row, () => model.inspect(row.id), "Show its neighbours")],
      traced && ["File", ({ meta }) => meta?._file != null && fileLink(meta)],
      traced && ["#Line", ({ meta }) => meta?._line],
      [model.labelTitle, ({ label }) => model.labels.chip(label)],
      ...model.features.slice(0, MOST_FEATURES).map(featureColumn),
      rows.some(notesOf) && ["Notes", notesOf],
    ].filter(Boolean);
    return table(
      columns.map(([title]) => title),
      rows.map((row) => columns.map(([, cell]) => cell(row))),
    );
  }

  async function removeFile() {
    const { upload } = filter;
    const path = ["models", model.name, "observations", "delete"];
    const { ids } = await send("POST", path, { where: upload }, { query: { preview: true } });
    const done = await dialog({
      title: `Delete the ${plural(ids.length, "row")} of ${uploadName(upload)}?`,
      content: h("p", {}, "What the metric has learned from them stays. This cannot be undone."),
      action: "Delete",
      danger: true,
      submit: () => send("POST", path, { ids }),
    });
    if (!done) return;
    toast(`Deleted ${plural(done.deleted, "row")}.`);
    await narrow({ upload: undefined });
    model.refresh();
  }

  function update() {
    const labels = model.labels.sorted.slice(0, MOST_LABELS);
    if (!labels.includes(filter.label)) filter.label = undefined;
    const choices = [["", "All labels"], ...labels.map((label) => [label, label])];
    const onchange = ({ target }) => narrow({ label: target.value || undefined });
    const all = { class: "small removable", "aria-label": "Show all files" };
    controls.show(
      filter.upload !== undefined && [
        button(uploadName(filter.upload), () => narrow({ upload: undefined }), all),
        button("Delete its rows", removeFile, { class: "small write" }),
      ],
      labels.length > 1 &&
        menu(choices, filter.label, {
          "aria-label": "Only this label",
          "data-key": "label",
          onchange,
        }),
    );
    return body.update();
  }

  return { element, update, isStale: () => body.stale };
}
