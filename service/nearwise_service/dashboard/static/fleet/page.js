// A fleet's page.

import { allAlarmsCard } from "../alarms.js";
import { change, get, send } from "../lib/api.js";
import { report } from "../lib/dialog.js";
import { region } from "../lib/dom.js";
import { someOf } from "../lib/format.js";
import { queries, resourcePage } from "../lib/resource.js";
import { button, empty, notices, zoneChoice } from "../lib/widgets.js";
import { editSettings } from "../monitor/settings.js";
import { watchHeadline, watchList } from "../watchlist.js";
import { failures } from "./baseline.js";
import { peersCard } from "./peers.js";

const UNITS_SHOWN = 8;

export function fleetPage(name, signal) {
  const path = ["fleets", name];

  // What the cards share. `state` also has the `tags`, `period` and `first_time` of one member.
  const fleet = {
    signal,
    state: null,
    ...queries(path, signal),
    refresh: () => page.now(),
    preview: (method, part, body) => send(method, [...path, part], body, { query: { preview: true } }),
    async change(method, part, body) {
      const answer = await change(method, [...path, ...[part].flat()], body);
      page.now();
      return answer;
    },
  };

  const advice = region({ class: "stack span-12" });
  const members = watchList("Units", UNITS_SHOWN);
  const peers = peersCard(fleet);
  const alarms = allAlarmsCard({ fleet: name, refresh: fleet.refresh });

  async function update(state) {
    const [fullest] = state.members.toSorted((a, b) => b.seen - a.seen);
    const { tags = [], period, first_time } = fullest ? await get(["monitors", fullest.monitor]) : {};
    if (signal.aborted) return;
    fleet.state = { ...state, tags, period, first_time };
    document.title = [watchHeadline(state.members), name, "nearwise"].filter(Boolean).join(" · ");
    advice.show(nextStep(state.members));
    peers.update();
    await Promise.all([members.show(state.members, [name]), alarms.update()]);
  }

  async function rescore() {
    const { failed } = await fleet.change("POST", "rescore", {});
    report("The units' histories are being rescored", [], failures(failed));
  }

  const tools = [
    zoneChoice(fleet.refresh),
    button("Settings", () => editSettings(fleet), { class: "write" }),
    button("Rescore", rescore, { class: "write", title: "Judge every unit's history again" }),
  ];
  const cards = [advice, members, peers, alarms].map((card) => card.element);
  const page = resourcePage({ path, noun: "fleet", signal, tools, cards, update, renamable: false });
  return page.element;
}

function nextStep(members) {
  if (members.length === 0) return empty("No units", "Drop a file with a column of units here.");
  const lacking = members.filter(({ state }) => state === "no_baseline").map(({ asset }) => asset);
  if (lacking.length === 0) return null;
  return notices([
    lacking.length === members.length
      ? "Next: under Settings, make inputs of tags such as the load and the weather. Then, under Peers, " +
        "drag over a stretch when all was well, and set it as the baseline."
      : `Not scored: ${someOf(lacking)}. Open each, and set a baseline of its own readings.`,
  ]);
}
