// The units that stand apart from their fleet, and one tag of theirs drawn over that of typical units.

import { get } from "../lib/api.js";
import { brush } from "../lib/brush.js";
import { axis, chart, color, plain } from "../lib/chart.js";
import { h, region } from "../lib/dom.js";
import { signed } from "../lib/format.js";
import { rangeBar } from "../lib/range.js";
import { between, iso, isLocal, ms, wall } from "../lib/time.js";
import { button, card, note, table } from "../lib/widgets.js";
import { ofTag } from "../monitor/bands.js";
import { MARGIN, timeAxis } from "../monitor/figure.js";
import { setBaselines } from "./baseline.js";

const ODD_DRAWN = 4;
const TYPICAL_DRAWN = 3;
const POINTS = 800;
const CHART_PIXELS = 260;
const FRESH_MS = 60_000;
const COLUMNS = ["Unit", "Stands apart by"];

const isOdd = ({ tags }) => tags.length > 0;

export function peersCard(fleet) {
  const plot = chart(fleet.signal);
  const selection = rangeBar({
    hint: [h("span", { class: "write" }, "set every unit's baseline, or "), "compare a shorter time."],
    actions: [{ text: "Set as baseline", act: (span) => setBaselines(fleet, span), writes: true }],
    zoom: fix,
    onChange: (range) => band.mark(range),
  });
  const band = brush(plot.element, MARGIN, { onDrag: selection.set, onClick() {} });
  const choose = (tag) => {
    chosenTag = tag;
    update();
  };
  const onchange = ({ target }) => choose(target.value);
  const tagMenu = region({ "aria-label": "Tag to compare", tabindex: null, onchange }, "select");
  const whole = button("The whole history", () => fix(null), { hidden: true });
  const legend = region({ class: "row muted" });
  const findings = region({ class: "scroll tall peers" });
  const about = "Units that differ from the fleet's median at the same times, whatever their baselines.";
  const tools = h("div", { class: "row" }, whole, tagMenu.element);
  const parts = [selection, band, legend, findings].map((part) => part.element);
  const element = card({ title: "Peers", about, tools }, parts);
  findings.show(note("Comparing the units…"));
  let fixed, chosenTag, drawn, busy;

  function fix(range) {
    fixed = range;
    whole.hidden = !range;
    update();
  }

  function line({ asset, monitor, tags }) {
    const difference = ({ tag, offset, relative }) =>
      h(
        "div",
        {},
        button(tag, () => choose(tag), { class: "link", title: "Draw this tag" }),
        ` ${signed(offset)}`,
        relative !== null && ` (${signed(100 * relative)}%)`,
      );
    return [h("a", { href: `#/monitors/${monitor}` }, asset), tags.map(difference)];
  }

  /** A fleet that is too small to compare still has its chart, on which a baseline is chosen. */
  async function compare(query) {
    try {
      const { members } = await fleet.get("peers", query);
      const odd = members.filter(isOdd);
      findings.show(odd.length > 0 ? table(COLUMNS, odd.map(line)) : note("None stands apart."));
      return members;
    } catch (error) {
      if (error.status !== 422) throw error;
      findings.show(note(error.message));
      return fleet.state.members.map((member) => ({ ...member, tags: [] }));
    }
  }

  /** A comparison is slow, so the rest of the page does not wait for it. */
  async function update() {
    if (busy) return;
    busy = true;
    try {
      while (await redraw());
    } catch (error) {
      findings.show(note(error.message));
    }
    busy = false;
  }

  /** Tells whether it drew, since the choices may have changed meanwhile. */
  async function redraw() {
    const { members, tags, first_time, config } = fleet.state;
    element.hidden = !first_time;
    if (!first_time) return false;
    const newest = Math.max(...members.map(({ last_time }) => ms(last_time)));
    const range = fixed ?? { start: Math.min(ms(first_time), newest - 1000), end: newest };
    // It reads from every unit's history, so it is not fetched for each new reading.
    const age = Math.floor(Date.now() / FRESH_MS);
    const key = JSON.stringify([fixed, chosenTag, config, members.length, isLocal(), age]);
    if (key === drawn || band.dragging()) return false;
    selection.update(range);
    const query = { start: iso(range.start), end: iso(range.end + 1) };
    const peers = await compare(query);
    const tag = chosenTag ?? peers[0].tags[0]?.tag ?? tags.find((each) => !config.inputs.includes(each));
    tagMenu.show(tags.map((each) => h("option", { value: each }, each)));
    tagMenu.element.value = tag;
    const odd = peers.filter(isOdd).slice(0, ODD_DRAWN);
    const typical = peers.filter((peer) => !isOdd(peer)).slice(-TYPICAL_DRAWN);
    const units = [
      ...typical.map((unit) => ({ ...unit, tone: "faint" })),
      ...odd.map((unit, place) => ({ ...unit, tone: `series-${place}` })),
    ];
    const traces = await Promise.all(units.map((unit) => trace(unit, tag, query)));
    legend.show(
      units.map(({ asset, tone }) => h("span", { class: "key", style: `--tone: var(--${tone})` }, asset)),
    );
    await plot.draw(`${tag} of ${units.length} units, from ${between(range)}.`, traces, {
      height: CHART_PIXELS,
      margin: MARGIN,
      hovermode: "x unified",
      xaxis: timeAxis(range),
      yaxis: axis({ automargin: false, hoverformat: ",.8~r" }),
    });
    band.scale(range);
    drawn = key;
    return true;
  }

  return { element, update };
}

async function trace({ monitor, asset, tone }, tag, query) {
  const page = await get(["monitors", monitor, "readings"], { ...query, tags: tag, points: POINTS });
  const present = page.readings.filter(({ values }) => ofTag(values, tag) !== undefined);
  return {
    name: plain(asset),
    x: present.map(({ time }) => wall(time)),
    y: present.map(({ values }) => values[tag]),
    mode: "lines",
    line: { color: color(tone), width: 1.25 },
  };
}
