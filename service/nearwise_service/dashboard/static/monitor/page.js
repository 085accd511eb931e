// A monitor's page.

import { fleetOf } from "../fleet/causes.js";
import { change, get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { listen } from "../lib/live.js";
import { queries, resourcePage } from "../lib/resource.js";
import { button, zoneChoice } from "../lib/widgets.js";
import { alarmCard } from "./alarm.js";
import { alarmsCard } from "./alarms.js";
import { headline } from "./attention.js";
import { baselineCard } from "./baseline.js";
import { driftCard } from "./drift.js";
import { labelsCard } from "./labels.js";
import { reportCard } from "./report.js";
import { rescoringBanner } from "./rescoring.js";
import { searchCard } from "./search.js";
import { sensorsCard } from "./sensors.js";
import { editSettings } from "./settings.js";
import { shelve } from "./shelving.js";
import { statusCards } from "./status.js";
import { timelineCard } from "./timeline.js";

// The cards below the chart and the alarms. Each takes the monitor, and gives {element, update}.
const DETAILS = [alarmCard, sensorsCard, driftCard, labelsCard, baselineCard, reportCard];
// The buttons beside the title, with what each does to the monitor.
const TOOLS = { Settings: editSettings, Shelve: shelve };
// After these events, anything that was fetched of the history may be out of date.
const REWRITES = ["rescored", "reset"];

/** `query` is that of the address, which names an `alarm` or a stretch to show. */
export function monitorPage(name, signal, query) {
  const path = ["monitors", name];
  let changes = 0;

  // What the cards share. `state`, `labels` and `alarm`, the one on show, follow the service.
  const monitor = {
    signal,
    state: null,
    fleet: undefined,
    labels: [],
    alarm: null,
    chosen: Number(query.get("alarm")) || null,
    ...queries(path, signal),
    refresh: () => page.now(),
    /** Text that differs whenever the history may have been changed, other than by new readings. */
    edition: () => [changes, monitor.state.version, !monitor.state.rescoring].join(),
    reveal: (range) => timeline.reveal(range),
    search: (span) => similar.search(span),
    showDrift: (tag) => timeline.showDrift(tag),
    /** Show the alarm with this id, or with null whichever heads the list. */
    inspect(id) {
      if (signal.aborted) return;
      monitor.chosen = id;
      history.replaceState(null, "", `#/monitors/${name}${id ? `?alarm=${id}` : ""}`);
      timeline.follow(id);
      page.now();
    },
    /** A request that may take long, and so has no time limit. */
    work: (method, part, body, query) => send(method, [...path, ...[part].flat()], body, { query }),
    async change(method, part, body) {
      const answer = await change(method, [...path, ...[part].flat()], body);
      changes++;
      page.now();
      return answer;
    },
    preview: (method, part, body) => monitor.work(method, part, body, { preview: true }),
  };

  const banner = rescoringBanner(monitor);
  const status = statusCards(monitor);
  const timeline = timelineCard(monitor);
  const similar = searchCard(monitor, timeline.trends);
  const alarms = alarmsCard(monitor);
  const details = DETAILS.map((card) => card(monitor));
  const fleetLink = h("a", { hidden: true });
  timeline.follow(monitor.chosen);
  let linked = query.has("start") && { start: +query.get("start"), end: +query.get("end") };

  async function update(state) {
    monitor.state = state;
    document.title = [headline(state), name, "nearwise"].filter(Boolean).join(" · ");
    if (linked?.start <= linked?.end) timeline.reveal(linked);
    linked = null;
    status.update();
    banner.update();
    if (state.rescoring) page.soon();
    [{ labels: monitor.labels }] = await Promise.all([monitor.get("labels"), alarms.update()]);
    if (monitor.fleet === undefined) monitor.fleet = await findFleet(name);
    Object.assign(fleetLink, { href: `#/fleets/${monitor.fleet}`, text: `Fleet ${monitor.fleet}` });
    fleetLink.hidden = !monitor.fleet;
    if (signal.aborted) return;
    await Promise.all([timeline, ...details].map((card) => card.update()));
  }

  const tools = [
    fleetLink,
    zoneChoice(monitor.refresh),
    Object.entries(TOOLS).map(([text, act]) => button(text, () => act(monitor), { class: "write" })),
  ];
  const cards = [status, timeline, similar, alarms, ...details].map((card) => card.element);
  const frame = { path, noun: "monitor", signal, tools, banner: banner.element, cards, update };
  const page = resourcePage(frame);
  listen([...path, "events"], signal, (event) => {
    if (REWRITES.includes(event)) changes++;
    page.soon();
  });
  return page.element;
}

/** The fleet that a monitor is a unit of, if any. */
async function findFleet(name) {
  const fleet = fleetOf(name);
  if (!fleet) return null;
  const { fleets } = await get(["fleets"]);
  return fleets.some((each) => each.name === fleet) ? fleet : null;
}
