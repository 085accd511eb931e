// A monitor's page.

import { send } from "../lib/api.js";
import { askForLabel } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { listen } from "../lib/live.js";
import { queries, resourcePage } from "../lib/resource.js";
import { isLocal, setLocal } from "../lib/time.js";
import { toast } from "../lib/widgets.js";
import { alarmCard } from "./alarm.js";
import { alarmsCard } from "./alarms.js";
import { statusCards } from "./status.js";
import { baselineCard, labelsCard } from "./taught.js";
import { timelineCard } from "./timeline.js";

export function monitorPage(name, signal) {
  const path = ["monitors", name];

  // What the cards share. `state`, `labels` and `alarm`, the one on show, follow the service.
  const monitor = {
    signal,
    state: null,
    labels: [],
    alarm: null,
    ...queries(path, signal),
    refresh: () => page.now(),
    reveal: (range) => timeline.reveal(range),
    inspect: (alarm) => {
      alarms.choose(alarm.id);
      timeline.follow(alarm);
    },
    async change(method, part, body) {
      const answer = await send(method, [...path, ...[part].flat()], body);
      page.now();
      return answer;
    },
    /** `subject` is {start, end} or {alarm}. */
    async label(subject, title, value) {
      const saved = await askForLabel({
        title,
        hint: "The monitor gives this name to faults like it from now on.",
        value,
        known: Object.keys(monitor.state.labels),
        submit: (label) => monitor.change("POST", "labels", { ...subject, label }),
      });
      if (saved) toast(`Labelled ${plural(saved.rows, "reading")} as ${saved.label}.`);
      return saved;
    },
  };

  const status = statusCards(monitor);
  const timeline = timelineCard(monitor);
  const alarms = alarmsCard(monitor);
  const details = [timeline, alarmCard(monitor), baselineCard(monitor), labelsCard(monitor)];

  async function update(state) {
    monitor.state = state;
    document.title = `${state.state === "alarm" ? "ALARM · " : ""}${name} · nearwise`;
    status.update();
    [{ labels: monitor.labels }] = await Promise.all([monitor.get("labels"), alarms.update()]);
    if (signal.aborted) return;
    await Promise.all(details.map((card) => card.update()));
  }

  const cards = [status, timeline, alarms, ...details.slice(1)].map((card) => card.element);
  const tools = zoneChoice(monitor.refresh);
  const page = resourcePage({ path, noun: "monitor", signal, tools, cards, update });
  listen([...path, "events"], signal, page.soon);
  return page.element;
}

function zoneChoice(refresh) {
  const onchange = ({ target }) => {
    setLocal(target.value === "local");
    refresh();
  };
  return h(
    "select",
    { "aria-label": "Time zone", onchange },
    h("option", { value: "UTC" }, "Times in UTC"),
    h("option", { value: "local", selected: isLocal() }, "Local times"),
  );
}
