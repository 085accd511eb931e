// The options of a request that carries a file, and the controls that set them.

import { address, request } from "../lib/api.js";
import { h, region } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { restamped } from "../lib/time.js";
import { button, field, menu } from "../lib/widgets.js";

const SWITCH = ["true", "false"];
const ROWS = ["models", "predictions"];
const READINGS = ["monitors", "fleets"];
// The service's messages name these options, so each is shown under its own name.
// `list` is what parts the items of one that repeats, and `uses` limits where it applies.
const OPTIONS = [
  { name: "asset", hint: "The column that names the units", usual: "asset", uses: ["fleets"], common: ["fleets"] },
  { name: "timezone", hint: "Such as Europe/Berlin", usual: "UTC", common: READINGS },
  { name: "missing", hint: "Codes for no value: -200; 999", usual: "none", list: ";" },
  { name: "good_quality", hint: "Codes of a good quality: 0; 1", list: ";" },
  { name: "dayfirst", hint: "Is 03/04 the 3rd of April?", choices: SWITCH },
  { name: "yearfirst", hint: "Is 24/07/20 in 2024?", choices: SWITCH },
  { name: "decimal", hint: "The mark in 1,234", choices: ["point", "comma"] },
  { name: "separator", hint: "A character, or tab" },
  { name: "encoding", hint: "Such as cp1252" },
  { name: "header", hint: "Line of the names; 0 for none" },
  { name: "sheet", hint: "Sheet of a workbook" },
  { name: "skip", hint: "Skip rows of units or totals?", choices: SWITCH },
  { name: "resample", hint: "A row every 10s, 5min or 1h", usual: "no", uses: READINGS },
  { name: "label", hint: "The column of labels", uses: ROWS },
  { name: "target", hint: "What the labels are", choices: ["label", "number"], uses: ["models"] },
  { name: "id", hint: "The column of ids", uses: ROWS },
  { name: "time", hint: "The column of times, or Date,Time" },
  { name: "tag", hint: "One tag a line: column of names" },
  { name: "value", hint: "One tag a line: column of values" },
  { name: "feature", hint: "Columns of numbers: a,b", list: "," },
  { name: "categorical", hint: "Columns of categories, or auto", list: ",", uses: ROWS },
  { name: "meta", hint: "Columns to keep as notes", list: ",", uses: ROWS },
  { name: "ignore", hint: "Columns to leave out: a,b", usual: "none", list: "," },
  ...[
    {
      name: "shuffle",
      hint: "Best, unless the order is that of time",
      choices: ["true"],
      common: ["models"],
    },
    { name: "id_prefix", hint: "Text to put before each id" },
    { name: "skip_stored", hint: "Skip rows that are stored?", choices: ["true"] },
    { name: "new_features", hint: "Take columns that differ?", choices: ["true"] },
    { name: "ignore_case", hint: "Is Flow the same as flow?", choices: ["true"] },
  ].map((option) => ({ ...option, usual: "no", uses: ["models"] })),
];
const ROLE_OPTIONS = "label id asset time tag value feature categorical meta ignore".split(" ");
const REPEATED = OPTIONS.filter((option) => option.list).map((option) => option.name);

/** Post a file to a path under /v1/, and give the answer. See `request` for `read`. */
export async function sendFile(path, file, query, { headers, read } = {}) {
  const type = { "Content-Type": "application/octet-stream" };
  const options = { method: "POST", headers: { ...type, ...headers }, body: file, read };
  return request(address(path, query), options).catch((error) => {
    // A browser reports a body that was refused early as a lost connection.
    if (!error.status) error.message += " For a very large file, use: nearwise send FILE";
    throw error;
  });
}

/**
 * Options that call `onChange` when the user changes one. Call `use` to say what they are for.
 * `redirect(purpose)`, if given, is called when they press advice that is for another purpose.
 */
export function fileOptions(onChange, redirect) {
  const values = {};
  const controls = OPTIONS.map(control);
  const fields = OPTIONS.map(({ name, hint }, at) => field(name, controls[at], hint));
  const inView = h("div", { class: "fields narrow" });
  const folded = h("div", { class: "fields narrow" });
  const inForce = region({ class: "row" });
  const more = h("details", {}, h("summary", {}, "More options for reading the file"), folded);
  let usable = [];

  function control({ name, choices, list, usual = "detect" }) {
    const onchange = ({ target: { value } }) => {
      const items = list && value.split(list).map((item) => item.trim());
      values[name] = items ? items.filter(Boolean) : value;
      changed();
    };
    if (!choices) return h("input", { name, placeholder: usual, onchange });
    return menu([["", usual], ...choices.map((text) => [text, text])], "", { name, onchange });
  }

  function changed() {
    OPTIONS.forEach(({ name, list }, at) => {
      controls[at].value = [values[name] ?? []].flat().join(list);
    });
    inForce.show(Object.entries(query()).map(chip));
    onChange();
  }

  function chip([name, value]) {
    const text = Array.isArray(value) && value.length > 3 ? plural(value.length, "item") : value;
    const attributes = { class: "small removable", "aria-label": `Take back ${name}` };
    return button(`${name}=${text}`, () => set({ [name]: "" }), attributes);
  }

  /** `purpose` is "models", "monitors", "fleets" or "predictions". */
  function use(purpose) {
    usable = OPTIONS.filter(({ uses }) => uses?.includes(purpose) ?? true).map(({ name }) => name);
    OPTIONS.forEach(({ name, common }, at) => {
      fields[at].hidden = !usable.includes(name);
      (common?.includes(purpose) ? inView : folded).append(fields[at]);
    });
    changed();
  }

  const query = () =>
    Object.fromEntries(
      usable.filter((name) => values[name]?.length).map((name) => [name, values[name]]),
    );

  /** Set options, or add to those that repeat. A column that gets a role loses its earlier one. */
  function set(changes) {
    for (const [name, value] of Object.entries(changes)) {
      const items = [value].flat().map(String).filter(Boolean);
      if (ROLE_OPTIONS.includes(name)) release(items);
      const earlier = items.length ? (values[name] ?? []) : [];
      values[name] = REPEATED.includes(name) ? [...new Set([...earlier, ...items])] : items.join();
    }
    changed();
  }

  function release(columns) {
    for (const name of ROLE_OPTIONS.filter((name) => values[name])) {
      const rest = [values[name]].flat().filter((column) => !columns.includes(column));
      values[name] = REPEATED.includes(name) ? rest : rest.join();
    }
  }

  /** A message of the service, in which advice such as `decimal=comma` can be pressed. */
  function pressable(message) {
    return restamped(message)
      .split(/`([^`]+)`/)
      .map((part, at) => {
        if (at % 2 === 0) return part;
        const [, name, value] = part.match(/^(\w+)=(?!NAME$|X$|N$)(.+)$/) ?? [];
        const isForFleet = name === "asset" && redirect && !usable.includes(name);
        if (!usable.includes(name) && !isForFleet) return h("code", {}, part);
        const take = () => {
          set({ [name]: value });
          if (isForFleet) redirect("fleets");
        };
        return button(part, take, { class: "link" });
      });
  }

  /** A refusal to show. The options that it names come out of the fold. */
  function refusal({ message }) {
    const named = (_, at) => new RegExp(`[\`'?]${OPTIONS[at].name}\\b`).test(message);
    inView.append(...fields.filter(named).filter((each) => folded.contains(each)));
    return h("p", { class: "notice error" }, pressable(message));
  }

  const element = h("div", { class: "stack" }, inForce.element, inView, more);
  return { element, use, query, set, pressable, refusal };
}

/**
 * A part of a form that shows the answer to the latest of its requests.
 *
 * `run(ask)` calls `ask`, and shows what `render` or `refuse` makes of the outcome. `settled()`
 * gives the latest answer, or undefined after a refusal.
 */
export function latestAnswer(render, refuse) {
  const body = region({ class: "stack preview", role: "group", "aria-label": "Preview" });
  let latest;

  function run(ask) {
    body.element.ariaBusy = "true";
    const show = (content) => {
      if (mine !== latest) return;
      body.show(content());
      body.element.ariaBusy = null;
    };
    const mine = (latest = ask().then(
      (answer) => (show(() => render(answer)), answer),
      (error) => void show(() => refuse(error)),
    ));
  }

  async function settled() {
    const mine = latest;
    const answer = await mine;
    return mine === latest ? answer : settled();
  }

  return { element: body.element, run, settled };
}
