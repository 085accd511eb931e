// The watch list of monitors, the fleets and the models, or the first steps when there is none.

import { get } from "./lib/api.js";
import { h, region } from "./lib/dom.js";
import { count, percent, plural } from "./lib/format.js";
import { storedKey } from "./lib/key.js";
import { live } from "./lib/live.js";
import { button } from "./lib/widgets.js";
import { chooseFile } from "./upload.js";
import { watchHeadline, watchList } from "./watchlist.js";

const FILTER_FROM = 12;
// Each is a list of tiles. `kind` is its route, and the field that holds it.
const SECTIONS = [
  { kind: "fleets", title: "Fleets", tile: fleetTile },
  { kind: "models", title: "Models", tile: modelTile },
];

export function overviewPage(signal) {
  const monitors = watchList("Monitors");
  const sections = SECTIONS.map(section);
  const start = region({ class: "stack" });
  const list = async (kind) => (await get([kind]))[kind];
  const page = live(signal, async () => {
    const [watched, ...listed] = await Promise.all(["monitors", ...SECTIONS.map(({ kind }) => kind)].map(list));
    if (signal.aborted) return;
    document.title = [watchHeadline(watched), "nearwise"].filter(Boolean).join(" · ");
    sections.forEach((each, at) => each.show(listed[at]));
    start.show(invitation(watched.length + listed.flat().length === 0));
    await monitors.show(watched, listed[0].map(({ name }) => name));
  });
  const [fleets, ...others] = sections;
  const parts = [fleets, monitors, ...others, start].map((part) => part.element);
  return h("div", { class: "page" }, h("h1", {}, "Overview"), page.problem, parts);
}

function section({ kind, title, tile }) {
  const name = `Filter the ${kind}`;
  const filter = h("input", { type: "search", placeholder: name, "aria-label": name, oninput: draw });
  const tiles = region({ class: "resources" }, "ul");
  const heading = h("div", { class: "spread" }, h("h2", {}, title), filter);
  const element = h("section", { class: "stack", hidden: true }, heading, tiles.element);
  let all;

  function draw() {
    const matching = all.filter(({ name }) => name.toLowerCase().includes(filter.value.toLowerCase()));
    tiles.show(matching.length > 0 ? matching.map(tile) : h("li", {}, "No name matches."));
  }

  function show(listed) {
    all = listed;
    element.hidden = all.length === 0;
    filter.hidden = all.length < FILTER_FROM && !filter.value;
    draw();
  }

  return { element, show };
}

function tile(kind, name, badge, ...lines) {
  const link = h(
    "a",
    { class: "card", href: `#/${kind}/${name}`, "data-key": `${kind}/${name}` },
    h("div", { class: "spread" }, h("strong", {}, name), badge),
    lines.map((line) => h("p", { class: "muted" }, line)),
  );
  return h("li", {}, link);
}

function fleetTile({ name, states }) {
  const units = Object.values(states).reduce((sum, size) => sum + size, 0);
  const badge = (size, text, tone) => size > 0 && h("span", { class: `badge ${tone}` }, `${count(size)} ${text}`);
  const badges = [badge(states.alarm, "in alarm", "bad"), badge(states.drift, "drifting", "warn")];
  return tile("fleets", name, h("span", { class: "row" }, badges), plural(units, "unit"));
}

function modelTile({ name, algorithm, accuracy, seen, stored }) {
  const scores = accuracy
    ? `${percent(accuracy.learned)} learned, ${percent(accuracy.euclidean)} Euclidean`
    : "Not scored yet";
  const badge = h("span", { class: "badge" }, algorithm.toUpperCase());
  return tile("models", name, badge, scores, `${plural(seen, "row")}, ${count(stored)} stored`);
}

function invitation(first) {
  const key = storedKey() ? ` -H "Authorization: Bearer $NEARWISE_API_KEY"` : "";
  const row = `{"features": {"flow": 4.2, "pressure": 1.1}, "label": "normal"}`;
  const command = `curl${key} ${new URL("v1/models/pumps/observations", location)} \\\n  -d '${row}'`;
  return [
    h(
      "section",
      { class: "dropzone write" },
      h("h2", {}, first ? "Drop a file here to begin" : "Drop a file anywhere to upload it"),
      h("p", {}, "Rows with labels make a model. Readings with times make a monitor, or a fleet."),
      h("p", { class: "muted" }, "CSV, TSV, Excel, JSON Lines, Parquet or Arrow"),
      button("Choose a file", () => chooseFile({})),
      first && h("p", { class: "muted" }, "Or send a row from a program:"),
      first && h("pre", { tabindex: 0 }, command),
      first && h("p", { class: "muted" }, "To look around first, run: nearwise serve --demo"),
    ),
    first && h("p", { class: "read" }, "Nothing is here yet. Adding data takes the API key."),
  ];
}
