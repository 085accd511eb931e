// How far each tag has crept from the baseline, and accepting that as the new normal.

import { dialog, report } from "../lib/dialog.js";
import { h, region } from "../lib/dom.js";
import { percent, signed } from "../lib/format.js";
import { sparkline } from "../lib/sparkline.js";
import { between } from "../lib/time.js";
import { button, card, empty, note, table } from "../lib/widgets.js";
import { bandText, ofTag } from "./bands.js";
import { recentReport } from "./recent.js";

const SLICES = 60;
const FRESH_MS = 30_000;

/**
 * Each tag's offset and usual band. The tags that a `drift` blames come first, since a small move
 * can break a tight relation. The rest go by how far they have moved, for their band's width.
 */
function ranked(offsets, { baseline, drift }) {
  const moves = Object.entries(offsets).map(([tag, offset]) => {
    const band = ofTag(baseline.bands, tag);
    const width = band ? band.high - band.low : 0;
    const share = drift?.tags.find((blamed) => blamed.tag === tag)?.share ?? 0;
    return { tag, offset, band, width, share, size: offset && Math.abs(offset) / width };
  });
  return moves.sort((a, b) => b.share - a.share || b.size - a.size);
}

export function driftCard(monitor) {
  const recent = recentReport(monitor, "drift", { query: { points: SLICES }, freshMs: FRESH_MS });
  const body = region({ class: "stack" });

  async function update() {
    const { baseline, last_time, drift } = monitor.state;
    if (!baseline || !last_time) return body.show(empty("No drift", "Nothing is scored yet."));
    const { offsets, times, trends } = await recent.get();
    const line = ({ tag, offset, band, width, share }) => [
      [
        button(tag, () => monitor.showDrift(tag), { class: "link", title: "Show it on the chart" }),
        share > 0 && h("small", {}, `${percent(share)} of drift ${drift.id}`),
      ],
      sparkline(ofTag(trends, tag) ?? [], width / 2),
      [signed(offset), h("small", {}, `usual ${bandText(band)}`)],
    ];
    const lines = ranked(offsets, monitor.state).map(line);
    const span = times.length > 0 && between({ start: times[0], end: times.at(-1) });
    body.show(
      h("div", { class: "scroll tall drifts" }, table(["Tag", "Trend", "#Now"], lines)),
      span && note(`${span}. The blue band is as wide as the tag's usual range.`),
      Object.values(offsets).some(Boolean) && h("div", { class: "row end" }, acceptButton(monitor)),
    );
  }

  const about = "How far each tag stands from the baseline.";
  const element = card({ title: "Drift", about, tools: recent.menu, span: 6 }, body.element);
  return { element, update };
}

export const acceptButton = (monitor) =>
  button("Accept the drift", () => accept(monitor), { class: "small write" });

async function accept(monitor) {
  const { state } = monitor;
  const { offsets } = await monitor.get("drift", { points: 1 });
  const line = ({ tag, offset, band }) => [tag, bandText(band), signed(offset)];
  const moves = table(["Tag", "#Usual range", "#Moves by"], ranked(offsets, state).map(line));
  const accepted = await dialog({
    title: "Accept the drift as normal?",
    action: "Accept",
    content: [
      h("p", {}, "Later readings are judged from these levels. If this is wear, mend it instead."),
      h("div", { class: "scroll short" }, moves),
      state.alarm?.kind === "sudden" &&
        note(`Alarm ${state.alarm.id} is a sudden change on top of the drift, and is not accepted.`),
      note("The past stays as it was judged. To undo this, remove it under Labels."),
    ],
    submit: () => monitor.change("POST", ["drift", "accept"]),
  });
  if (!accepted) return;
  const undo = () => monitor.change("DELETE", ["labels", accepted.id]);
  report("The drift is accepted", [], accepted.warnings, undo);
}

/** The tags that an accepted drift moved most, with their offsets. */
export const largestMoves = (offsets, baseline, most) =>
  ranked(offsets, { baseline })
    .slice(0, most)
    .map(({ tag, offset }) => `${tag} ${signed(offset)}`)
    .join(", ");
