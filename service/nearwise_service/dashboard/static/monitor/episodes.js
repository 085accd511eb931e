// Past episodes that resemble an alarm or a range of time.

import { h } from "../lib/dom.js";
import { between, stamp } from "../lib/time.js";
import { button, table } from "../lib/widgets.js";

const EPISODES = 4;

/** A link that moves the chart to a stretch of time. */
export function stretchLink(monitor, stretch, text = between(stretch)) {
  const show = () => {
    document.querySelector("dialog[open]")?.close();
    monitor.reveal(stretch);
  };
  return button(text, show, { class: "link", title: `Show ${between(stretch)} on the chart` });
}

/** `subject` is {start, end} or {alarm}. A refusal is shown in the table's place. */
export async function similarEpisodes(monitor, subject) {
  const note = (text) => h("p", { class: "muted" }, text);
  try {
    const { episodes } = await monitor.ask("similar", { ...subject, k: EPISODES });
    if (episodes.length === 0) return note("No other episode is known. Label faults as they come.");
    const rows = episodes.map((episode) => [
      episode.label ?? h("em", {}, `alarm ${episode.id}, not labelled`),
      stretchLink(monitor, episode, stamp(episode.start)),
      episode.distance.toFixed(2),
    ]);
    return table(["Similar episode", "Start", "#Distance"], rows);
  } catch (error) {
    return note(error.message);
  }
}
