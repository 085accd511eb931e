// Every monitor and model, or the first steps when there is none.

import { get } from "./lib/api.js";
import { h, region } from "./lib/dom.js";
import { count, percent, plural, times } from "./lib/format.js";
import { storedKey } from "./lib/key.js";
import { live } from "./lib/live.js";
import { ago } from "./lib/time.js";
import { button } from "./lib/widgets.js";
import { stateBadges } from "./monitor/status.js";
import { chooseFile } from "./upload.js";

const FILTER_FROM = 12;
// `kind` is a list's route, and the field that holds it. `order` sorts it, if not by name.
const SECTIONS = [
  { kind: "monitors", title: "Monitors", tile: monitorTile, order: mostUrgentFirst },
  { kind: "models", title: "Models", tile: modelTile },
];

export function overviewPage(signal) {
  const lists = region();
  const filter = h("input", {
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter by name",
    hidden: true,
    oninput: () => draw(),
  });
  const page = live(signal, async () => {
    listed = await Promise.all(SECTIONS.map(async ({ kind }) => (await get([kind]))[kind]));
    filter.hidden = listed.flat().length < FILTER_FROM && !filter.value;
    draw();
  });
  let listed;

  function section({ title, tile, order = () => 0 }, all) {
    const matches = ({ name }) => name.toLowerCase().includes(filter.value.toLowerCase());
    const tiles = all.filter(matches).sort(order).map(tile);
    const list = tiles.length ? h("ul", { class: "resources" }, tiles) : h("p", {}, "No name matches.");
    return all.length > 0 && [h("h2", {}, title), list];
  }

  function draw() {
    const sections = SECTIONS.map((each, at) => section(each, listed[at]));
    lists.show(sections, invitation(listed.flat().length === 0));
  }

  const heading = h("div", { class: "heading" }, h("h1", {}, "Overview"), filter);
  return h("div", { class: "page" }, heading, page.problem, lists.element);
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

/** Alarms before drifts; of each, those that nobody has seen; and then the more severe. */
function mostUrgentFirst(a, b) {
  const rank = ({ state, shelved, unacknowledged }) => {
    if (shelved) return 0;
    if (state === "alarm") return unacknowledged.includes("sudden") ? 4 : 3;
    return unacknowledged.length > 0 ? 2 : Number(state === "drift");
  };
  return rank(b) - rank(a) || (rank(a) && b.severity - a.severity);
}

function monitorTile(monitor) {
  const { name, state, severity, seen, last_time } = monitor;
  const newest = last_time ? `Newest reading ${ago(last_time)}` : "No readings stored";
  const isAbnormal = state === "alarm" || state === "drift";
  const worst = isAbnormal && severity ? `, severity ${times(severity)}` : "";
  return tile("monitors", name, stateBadges(monitor), newest, plural(seen, "reading") + worst);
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
      h("p", {}, "Rows with labels make a model. Readings with times make a monitor."),
      h("p", { class: "muted" }, "CSV, TSV, Excel, JSON Lines, Parquet or Arrow"),
      button("Choose a file", () => chooseFile({})),
      first && h("p", { class: "muted" }, "Or send a row from a program:"),
      first && h("pre", { tabindex: 0 }, command),
      first && h("p", { class: "muted" }, "To look around first, run: nearwise serve --demo"),
    ),
    first && h("p", { class: "read" }, "Nothing is here yet. Adding data takes the API key."),
  ];
}
