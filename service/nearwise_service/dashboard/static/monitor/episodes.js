// Past episodes that resemble an alarm, and links to them.

import { number } from "../lib/format.js";
import { between, stamp } from "../lib/time.js";
import { button, note, table } from "../lib/widgets.js";
import { faultName } from "./faults.js";

const EPISODES = 4;

/** A link to something on the page, which an open dialog would hide. */
function link(text, title, go, key = text) {
  const show = () => {
    document.querySelector("dialog[open]")?.close();
    go();
  };
  return button(text, show, { class: "link", title, "data-key": key });
}

/** A link that moves the chart to a stretch of time. */
export const stretchLink = (monitor, stretch, text = between(stretch)) =>
  link(text, `Show ${between(stretch)} on the chart`, () => monitor.reveal(stretch));

/** A link that shows an alarm in full. */
export const alarmLink = (monitor, id, text = `alarm ${id}`) =>
  link(text, `Show alarm ${id}`, () => monitor.inspect(id), id);

/** A refusal is shown in the table's place. */
export async function similarEpisodes(monitor, alarm) {
  try {
    const { episodes } = await monitor.work("POST", "similar", { alarm, k: EPISODES });
    if (episodes.length === 0) return note("No other episode is known. Label faults as they come.");
    const rows = episodes.map((episode) => [
      episode.label !== null
        ? faultName(episode)
        : [alarmLink(monitor, episode.id), ", not labelled"],
      stretchLink(monitor, episode, stamp(episode.start)),
      number(episode.distance),
    ]);
    return table(["Similar episode", "Start", "#Distance"], rows);
  } catch (error) {
    if (error.status === 0 || error.status >= 500) throw error;
    return note(error.message);
  }
}
