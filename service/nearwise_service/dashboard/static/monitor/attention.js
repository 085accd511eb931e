// The open alarm and the open drift, at the top of the page, with what can be done about each.

import { h } from "../lib/dom.js";
import { times } from "../lib/format.js";
import { stamp } from "../lib/time.js";
import { button } from "../lib/widgets.js";
import { acknowledgement } from "./alarms.js";
import { acceptButton } from "./drift.js";
import { alarmTitle, hasWorsened, leadingTags, needsAttention } from "./faults.js";

const openAlarms = ({ alarm, drift }) => [alarm?.kind === "sudden" && alarm, drift].filter(Boolean);

/** What the browser's tab says before the monitor's name. Capitals ask for an acknowledgement. */
export function headline(state) {
  if (state.shelved) return null;
  const open = openAlarms(state);
  const unseen = open.find(needsAttention);
  if (unseen?.kind === "sudden") return hasWorsened(unseen) ? "WORSE" : "ALARM";
  if (unseen) return "DRIFT";
  return { alarm: "In alarm", drift: "Drifting" }[state.state];
}

export const openNotices = (monitor) =>
  openAlarms(monitor.state).map((alarm) => openNotice(monitor, alarm));

function openNotice(monitor, alarm) {
  const { id, kind, start, noticed, severity, tags } = alarm;
  const news = hasWorsened(alarm) ? `got worse at ${stamp(noticed)}` : `opened at ${stamp(start)}`;
  const cause = tags.length > 0 && ` Mostly ${leadingTags(alarm)}.`;
  const show = () => {
    monitor.inspect(id);
    monitor.reveal(alarm);
  };
  const tone = !needsAttention(alarm) ? "calm" : kind === "sudden" ? "error" : "";
  const title = alarmTitle(alarm);
  return h(
    "section",
    { class: `notice spread ${tone}`, "aria-label": `Open ${kind === "drift" ? kind : "alarm"}` },
    h("p", {}, h("strong", {}, `${title} ${news}.`), cause, ` At worst ${times(severity)} the limit.`),
    h(
      "div",
      { class: "row" },
      button("Show", show, { class: "small", "aria-label": `Show ${title.toLowerCase()}` }),
      kind === "drift" && acceptButton(monitor),
      acknowledgement(monitor, alarm, "primary"),
    ),
  );
}
