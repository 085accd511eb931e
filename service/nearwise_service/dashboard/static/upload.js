// Sending a dropped or chosen file to a model, a monitor or a fleet, once its preview is in order.

import { get, send } from "./lib/api.js";
import { dialog, report } from "./lib/dialog.js";
import { h } from "./lib/dom.js";
import { plural } from "./lib/format.js";
import { NAME_INPUT } from "./lib/resource.js";
import { choice, field, note, toast } from "./lib/widgets.js";
import { undoUpload } from "./model/uploads.js";
import { fileOptions, latestAnswer, sendFile } from "./upload/options.js";
import { effects, findingNotice, findingsOf, gist, pooled, roleTable, summary } from "./upload/preview.js";

const KINDS = {
  models: { title: "A model", about: "Learns from rows with labels", path: "observations" },
  monitors: { title: "A monitor", about: "Watches readings over time", path: "readings" },
  fleets: { title: "A fleet", about: "Watches several like units", path: "readings" },
};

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
  const waived = new Set(); // The kinds of finding that the user has let stand.
  const options = fileOptions(refresh, (other) => name.form.querySelector(`[value=${other}]`).click());
  const outcome = latestAnswer(render, options.refusal);
  const name = h("input", {
    ...NAME_INPUT,
    value: place.name ?? nameFor(file),
    onchange: retarget,
  });
  const kinds = Object.entries(KINDS).map(([value, { title, about }]) => {
    const onchange = () => {
      kind = value;
      retarget();
    };
    const checked = value === kind;
    return choice(title, about, { name: "kind", value, checked, required: true, onchange });
  });
  const reading = h("div", { class: "stack reading" }, options.element, outcome.element);
  const unsettled = (preview) => findingsOf(preview).filter(({ kind }) => !waived.has(kind));

  function retarget() {
    waived.clear();
    reading.hidden = !kind;
    if (kind) options.use(kind);
  }

  function refresh(ask = fetchPreview) {
    name.form?.querySelector("[role=alert]").replaceChildren();
    outcome.run(ask);
  }

  async function post(query, headers) {
    const own = kind === "models" ? { source: file.name } : { verdicts: false };
    const path = [kind, name.value, KINDS[kind].path];
    return pooled(await sendFile(path, file, { ...options.query(), ...own, ...query }, { headers }));
  }

  async function fetchPreview() {
    if (!name.validity.valid) throw new Error(`Give it a name. ${NAME_INPUT.title} will do.`);
    const target = { kind, name: name.value };
    const [preview, { [target.kind]: listed }] = await Promise.all([
      post({ preview: true }),
      get([kind]),
    ]);
    const own = listed.find((each) => each.name === target.name);
    const taken = listed.map((each) => each.name);
    const exists = preview.exists ?? Boolean(own);
    return { ...preview, ...target, taken, exists, filled: own?.seen > 0 };
  }

  function render(preview) {
    const findings = unsettled(preview);
    const said = findingsOf(preview).map(({ message }) => message);
    const warnings = preview.warnings.filter((text) => !said.includes(text));
    const waive = async (kind) => {
      waived.add(kind);
      const answer = await outcome.settled();
      refresh(answer && (async () => answer));
    };
    const elsewhere = () => {
      name.value = nameFor(file, preview.taken);
      retarget();
    };
    return [
      summary(preview),
      findings.map((finding) => findingNotice(finding, { options, waive, elsewhere })),
      warnings.map((text) => note(options.pressable(text))),
      roleTable(preview, options),
    ];
  }

  // One key for every attempt, so that a retry after a lost answer counts once.
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");

  // A press on Upload also commits the field that it leaves, whose preview nobody has seen.
  let beforePress;
  const noteSeen = () => (beforePress = outcome.settled());

  async function submit() {
    const seen = await beforePress;
    if (!(await outcome.settled())) refresh();
    const preview = await outcome.settled();
    if (!preview) throw new Error("Nothing was stored, for the reason below.");
    if (unsettled(preview).length) throw new Error("Choose an answer to each point below first.");
    if (!seen || gist(seen) !== gist(preview)) {
      throw new Error("Nothing was stored: the preview has changed. Check it, and press Upload.");
    }
    const query = kind === "models" && { publish: true, undoable: true };
    return [preview, await post(query, { "Idempotency-Key": key })];
  }

  outcome.element.append(note("Reading the file…"));
  retarget();
  const asking = dialog({
    title: `Upload ${file.name}`,
    action: "Upload",
    wide: true,
    previews: true,
    content: [
      h("div", { class: "fields", role: "radiogroup", "aria-label": "Send it to" }, kinds),
      field("Name", name, "A new name creates one. A known name adds the file to it."),
      reading,
    ],
    submit,
  });
  for (const type of ["pointerdown", "keydown"]) name.form.addEventListener(type, noteSeen, true);
  const sent = await asking;
  if (sent) announce(...sent);
}

function announce(preview, answer) {
  const { kind, name } = preview;
  location.hash = `#/${kind}/${name}`;
  dispatchEvent(new Event("datachange"));
  const [rows, undo] =
    kind === "models"
      ? [plural(answer.accepted - answer.skipped, "row"), () => undoUpload(name, answer.undo)]
      : [plural(answer.accepted, "new reading"), readingsUndo(preview, answer)];
  const news = answer.warnings.filter((warning) => !preview.warnings.includes(warning));
  report(`Uploaded ${rows}`, effects(kind, answer), news, undo);
}

/** Readings are deleted by their times, so an upload can be undone only if it has those to itself. */
function readingsUndo(
  { kind, name, exists, start, end },
  { accepted, repeated, merged, late, conflicts },
) {
  if (!accepted || (exists && (kind === "fleets" || repeated || merged || late || conflicts))) return;
  return async () => {
    if (exists) {
      await send("DELETE", ["monitors", name, "readings"], undefined, { query: { start, end } });
    } else {
      await send("DELETE", [kind, name]);
      location.hash = "#/";
    }
    dispatchEvent(new Event("datachange"));
  };
}

/** A name made from a file's, which is not among those `taken`. */
function nameFor(file, taken = []) {
  const stem = file.name
    .replace(/(\.\w+)?(\.gz)?$/i, "")
    .normalize("NFKD")
    .replace(/\p{Mark}/gu, "")
    .replace(/[^\w.-]+/g, "-")
    .replace(/^[._-]+|-+$/g, "")
    .slice(0, 120);
  let name = stem;
  for (let number = 2; taken.includes(name); number++) name = `${stem}-${number}`;
  return name;
}
