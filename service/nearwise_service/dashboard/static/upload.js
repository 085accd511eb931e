// Sending a dropped or chosen file to a model or a monitor.

import { address, request } from "./lib/api.js";
import { dialog, report } from "./lib/dialog.js";
import { h } from "./lib/dom.js";
import { plural } from "./lib/format.js";
import { field, toast } from "./lib/widgets.js";

const KINDS = {
  models: {
    title: "A model",
    about: "Learns from rows with labels",
    noun: "row",
    path: "observations",
    query: { publish: true },
  },
  monitors: {
    title: "A monitor",
    about: "Watches readings over time",
    noun: "new reading",
    path: "readings",
    query: { verdicts: false },
  },
};
// The service's messages name these options, so each is shown under its own name.
const OPTIONS = [
  // Filled in, so that a file whose labels go by another name is refused before it is learned.
  {
    name: "label",
    hint: "The column of labels; clear it for none",
    value: "label",
    kind: "models",
    common: true,
  },
  { name: "id", hint: "The column of ids, if any", usual: "id", kind: "models", common: true },
  { name: "time", hint: "The column of times, or Date,Time", kind: "monitors", common: true },
  { name: "timezone", hint: "Such as Europe/Berlin", usual: "UTC", kind: "monitors", common: true },
  { name: "ignore", hint: "Columns to leave out: a,b", usual: "none" },
  { name: "missing", hint: "Codes for no value: -200; 999", usual: "none" },
  { name: "dayfirst", hint: "Is 03/04 the 3rd of April?", choices: ["true", "false"] },
  { name: "decimal", hint: "The mark in 1,234", choices: ["point", "comma"] },
  { name: "separator", hint: "A character, or tab" },
  { name: "encoding", hint: "Such as cp1252" },
  { name: "header", hint: "Line of the names; 0 for none" },
  { name: "sheet", hint: "Sheet of a workbook" },
  { name: "tag", hint: "One tag a line: column of names" },
  { name: "value", hint: "One tag a line: column of values" },
];

/** Take files dropped anywhere. `place()` gives the kind and name of what is on screen. */
export function acceptDrops(place) {
  const carriesFiles = (event) => event.dataTransfer?.types.includes("Files");
  const highlight = (on) => document.body.classList.toggle("dropping", on);
  addEventListener("dragover", (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    highlight(true);
  });
  addEventListener("dragleave", (event) => event.relatedTarget || highlight(false));
  addEventListener("drop", (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    highlight(false);
    const { files } = event.dataTransfer;
    if (document.body.classList.contains("read-only")) {
      toast("The read key cannot upload. Press Forget key, and enter the API key.");
    } else if (files.length !== 1) {
      toast("Drop one file at a time.");
    } else if (!document.querySelector("dialog[open]")) {
      upload(files[0], place());
    }
  });
}

export function chooseFile(place) {
  const input = h("input", { type: "file", onchange: () => upload(input.files[0], place) });
  input.click();
}

async function upload(file, place) {
  let { kind } = place;
  const kinds = Object.entries(KINDS).map(([value, { title, about }]) => {
    const onchange = () => {
      kind = value;
      showOptions();
    };
    const input = { type: "radio", name: "kind", value, checked: value === kind, required: true };
    const words = [h("strong", {}, title), h("small", {}, about)];
    return h("label", { class: "choice" }, h("input", { ...input, onchange }), words);
  });
  const name = h("input", {
    name: "name",
    value: place.name ?? nameFor(file),
    required: true,
    pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,127}",
    title: "Letters, digits, dots, dashes and underscores",
  });
  const fields = OPTIONS.map(optionField);
  const grid = (common) =>
    h(
      "div",
      { class: "fields" },
      fields.filter((_, at) => !OPTIONS[at].common !== common),
    );
  const inView = grid(true);
  const more = h("details", {}, h("summary", {}, "More options for reading the file"), grid(false));

  function showOptions() {
    OPTIONS.forEach((option, at) => (fields[at].hidden = !applies(option, kind)));
  }

  // One key for every attempt, so that a retry after a lost answer counts once.
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  showOptions();
  const answer = await dialog({
    title: `Upload ${file.name}`,
    action: "Upload",
    content: [
      h("div", { class: "fields", role: "radiogroup", "aria-label": "Send it to" }, kinds),
      field("Name", name, "A new name creates one. A known name adds the file to it."),
      inView,
      more,
    ],
    submit: (form) =>
      send(file, form, key).catch((error) => {
        // The options that the refusal names come out of the fold.
        const named = (_, at) => new RegExp(`[\`'?]${OPTIONS[at].name}\\b`).test(error.message);
        inView.append(...fields.filter(named).filter((each) => more.contains(each)));
        throw error;
      }),
  });
  if (!answer) return;
  location.hash = `#/${kind}/${name.value}`;
  dispatchEvent(new Event("datachange"));
  const { accepted, repeated, warnings } = answer;
  const repeats = repeated ? [`${plural(repeated, "reading")} had been sent before.`] : [];
  report(`Uploaded ${plural(accepted, KINDS[kind].noun)}`, repeats, warnings);
}

const applies = (option, kind) => !option.kind || option.kind === kind;

function optionField({ name, hint, value, choices, usual = "detect" }) {
  const options = choices?.map((choice) => h("option", {}, choice));
  const control = options
    ? h("select", { name }, h("option", { value: "" }, usual), options)
    : h("input", { name, value, placeholder: usual });
  return field(name, control, hint);
}

function nameFor(file) {
  const stem = file.name.replace(/(\.\w+)?(\.gz)?$/i, "");
  return stem
    .normalize("NFKD")
    .replace(/\p{Mark}/gu, "")
    .replace(/[^\w.-]+/g, "-")
    .replace(/^[._-]+|-+$/g, "")
    .slice(0, 128);
}

async function send(file, form, key) {
  const kind = form.get("kind");
  const query = { ...KINDS[kind].query };
  for (const { name } of OPTIONS.filter((option) => applies(option, kind))) {
    const text = form.get(name);
    if (text) query[name] = name === "missing" ? text.split(";").map((code) => code.trim()) : text;
  }
  const url = address([kind, form.get("name"), KINDS[kind].path], query);
  const headers = { "Content-Type": "application/octet-stream", "Idempotency-Key": key };
  try {
    return await (await request(url, { method: "POST", headers, body: file })).json();
  } catch (error) {
    // A browser reports a body that was refused early as a lost connection.
    if (!error.status) error.message += " For a very large file, use: nearwise send FILE";
    throw error;
  }
}
