// The stretches most like a chosen one, in the whole history of a monitor or its fleet.

import { change, get } from "../lib/api.js";
import { chart } from "../lib/chart.js";
import { askForLabel, report } from "../lib/dialog.js";
import { h, region } from "../lib/dom.js";
import { number, plural } from "../lib/format.js";
import { between, ms, stamp } from "../lib/time.js";
import { button, card, empty, menu, note, notices, ranked, table } from "../lib/widgets.js";
import { stretchLink } from "./episodes.js";
import { faultName } from "./faults.js";
import { knownNames } from "./labels.js";
import { overlay, toneOf } from "./overlay.js";

const MATCHES = 8;
const TICKED = 3;
const TAGS_DRAWN = 3;
const POINTS = 400;

/** A card that is hidden until `search(span)`. `trends()` gives the tags on the monitor's chart. */
export function searchCard(monitor, trends) {
  const option = (name, texts) =>
    menu(Object.entries(texts), "", { "aria-label": name, onchange: () => search(asked) });
  const scope = option("Where to search", { "": "In this monitor", fleet: "In the whole fleet" });
  const compared = option("Tags to compare", { "": "By all tags", drawn: "By the chart's tags" });
  const plot = chart(monitor.signal);
  const list = region({ class: "stack" });
  const about = h("span");
  const tools = h("div", { class: "row" }, scope, compared, button("Close", close, { class: "quiet" }));
  const body = h("div", { class: "halves" }, list.element, plot.element);
  const element = card({ title: "Similar stretches", about, tools }, body);
  element.hidden = true;
  // `found` has the stretch that was asked about, and then its matches.
  let asked, found, tags;
  let searches = 0;

  function close() {
    searches++;
    element.hidden = true;
  }

  async function search(span) {
    const mine = ++searches;
    asked = span;
    element.hidden = false;
    plot.element.hidden = true;
    scope.hidden = !monitor.fleet;
    about.textContent = `Like ${between(span)}, whether or not they alarmed.`;
    list.show(note("Searching the history…"));
    element.scrollIntoView({ block: "nearest" });
    try {
      const answer = await find(span);
      if (mine !== searches) return;
      ({ found, tags } = answer);
      await show();
      element.scrollIntoView({ block: "nearest" });
    } catch (error) {
      if (mine === searches) list.show(notices([error.message]));
    }
  }

  async function find({ start, end }) {
    const only = compared.value ? trends() : undefined;
    const query = { start, end, k: MATCHES, tags: only, fleet: Boolean(scope.value) };
    const { matches, weights } = await monitor.work("POST", "search", query);
    const tags = ranked(weights).slice(0, TAGS_DRAWN).map(([tag]) => tag);
    const withReadings = async (stretch, place) => {
      const range = { start: stretch.start, end: stretch.end, tags, points: POINTS };
      const { readings } = await get(["monitors", stretch.monitor, "readings"], range);
      return { ...stretch, readings, place, ticked: place <= TICKED };
    };
    const stretches = [{ monitor: monitor.state.name, start, end, label: null }, ...matches];
    return { found: await Promise.all(stretches.map(withReadings)), tags };
  }

  function line(stretch) {
    const { start, label, distance, place, ticked } = stretch;
    const name = place ? `Match ${place}` : "The chosen stretch";
    // The handler finds its stretch anew, since a list that looks the same is not redrawn.
    const onchange = ({ target }) => {
      found[place].ticked = target.checked;
      show();
    };
    const tick = { type: "checkbox", checked: ticked, "aria-label": name, "data-key": name, onchange };
    const key = h("span", { class: "key", style: `--tone: var(--${toneOf(place)})` }, place || "Chosen");
    return [
      h("label", { class: "row" }, h("input", tick), key),
      stretch.monitor === monitor.state.name
        ? stretchLink(monitor, stretch, stamp(start))
        : [h("a", { href: stretchAddress(stretch) }, stamp(start)), h("small", {}, stretch.monitor)],
      label !== null && faultName({ label }),
      number(distance),
    ];
  }

  async function show() {
    if (found.length === 1) return list.show(empty("Nothing to compare", "No other stretch is as long."));
    const ticked = found.filter((stretch) => stretch.ticked);
    const labeller = button(`Label the ${ticked.length} ticked`, labelTicked, { class: "small write" });
    list.show(
      h("div", { class: "scroll matches" }, table(["Match", "Start", "Label", "#Distance"], found.map(line))),
      h("div", { class: "spread" }, note("The ticked ones are drawn."), ticked.length > 0 && labeller),
    );
    plot.element.hidden = ticked.length === 0;
    if (ticked.length > 0) await plot.draw(...overlay(ticked, tags, plot.element.clientWidth));
  }

  async function labelTicked() {
    const ticked = found.filter((stretch) => stretch.ticked);
    const saved = [];
    await askForLabel({
      title: `Label ${ticked.length === 1 ? "1 stretch" : `${ticked.length} stretches`}`,
      hint: "Each is taught to its own monitor.",
      value: ticked.find(({ label }) => label !== null)?.label,
      known: knownNames(monitor),
      async submit(label) {
        for (const stretch of ticked.filter((each) => each.label !== label)) {
          const path = ["monitors", stretch.monitor, "labels"];
          const { start, end } = stretch;
          const { id, warnings } = await change("POST", path, { start, end, label });
          saved.push({ stretch, before: stretch.label, path: [...path, id], warnings });
          stretch.label = label;
        }
      },
    });
    if (saved.length === 0) return;
    const undo = async () => {
      for (const { stretch, before, path } of saved) {
        await change("DELETE", path);
        stretch.label = before;
      }
      changed();
    };
    const warnings = new Set(saved.flatMap((each) => each.warnings));
    report(`Saved ${plural(saved.length, "label")}`, [], [...warnings], undo);
    changed();
  }

  function changed() {
    show();
    monitor.refresh();
  }

  return { element, search };
}

/** The address of a monitor's page, with its chart on a stretch. */
const stretchAddress = ({ monitor, start, end }) =>
  `#/monitors/${monitor}?start=${ms(start)}&end=${ms(end)}`;
