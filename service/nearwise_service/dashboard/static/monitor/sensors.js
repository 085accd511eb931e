// A monitor's soft sensors: the estimates against the lab's values, and sending a lab's file.

import { axis, chart, color } from "../lib/chart.js";
import { dialog, report } from "../lib/dialog.js";
import { h, region } from "../lib/dom.js";
import { figure, number, plural } from "../lib/format.js";
import { NAME_INPUT } from "../lib/resource.js";
import { duration, ms, wall } from "../lib/time.js";
import { bar, button, card, facts, field, menu, note } from "../lib/widgets.js";
import { notices, table, toast } from "../lib/widgets.js";
import { fileOptions, sendFile } from "../upload/options.js";
import { recentReport } from "./recent.js";

const POINTS = 600;
const FRESH_MS = 5000;
const LEAST_SHARE = 0.005;
const HEIGHT = 280;

export function sensorsCard(monitor) {
  const query = { points: POINTS, tags: "" };
  const recent = recentReport(monitor, "readings", { query, freshMs: FRESH_MS });
  const plot = chart(monitor.signal);
  const tools = region({ class: "row" });
  const body = region({ class: "stack" });
  let chosen;

  function choose(name) {
    chosen = name;
    monitor.refresh();
  }

  async function send(file) {
    const answer = await sendLabFile(monitor, file, chosen);
    if (!answer) return;
    choose(answer.sensor.name);
    const corrected = answer.corrected ? [`${plural(answer.corrected, "value")} corrected.`] : [];
    report(`Uploaded ${plural(answer.accepted, "new lab value")}`, corrected, answer.warnings);
  }

  function pick() {
    const input = h("input", { type: "file", onchange: () => send(input.files[0]) });
    input.click();
  }

  const remove = () =>
    dialog({
      title: `Delete the sensor ${chosen}?`,
      content: h("p", {}, "Its lab values go too. This cannot be undone."),
      action: "Delete",
      danger: true,
      submit: () => monitor.change("DELETE", ["sensors", chosen]),
    });

  async function update() {
    const { sensors } = monitor.state;
    if (!sensors.includes(chosen)) chosen = sensors[0];
    const name = chosen;
    const onchange = ({ target }) => choose(target.value);
    const names = sensors.map((each) => [each, each]);
    tools.show(
      sensors.length > 1 && menu(names, name, { "aria-label": "Sensor", onchange }),
      button("Add lab values", pick, { class: "write" }),
      name && button("Delete", remove, { class: "quiet write", "aria-label": "Delete sensor" }),
    );
    plot.element.hidden = recent.menu.hidden = !name;
    const advice = "Drop a lab's file on this card: the time of each sample, and what was found.";
    if (!name) return body.show(note("No soft sensor yet. ", advice));
    const [sensor, { readings }] = await Promise.all([monitor.get(["sensors", name]), recent.get()]);
    const start = recent.menu.value ? readings[0]?.time : null;
    const { samples } = await monitor.get(["sensors", name, "samples"], { start });
    body.show(notices(sensor.warnings), h("div", { class: "halves" }, merit(sensor), causes(sensor)));
    await plot.draw(...estimateFigure(name, readings, samples.toReversed()));
  }

  const about = "What the lab would find, estimated from the tags.";
  const controls = h("div", { class: "row" }, recent.menu, tools.element);
  const element = card({ title: "Soft sensor", about, tools: controls }, plot.element, body.element);
  element.classList.add("lab");
  element.ondragover = () => element.classList.add("over");
  element.ondragleave = () => element.classList.remove("over");
  element.ondrop = (event) => {
    element.classList.remove("over");
    const { files } = event.dataTransfer;
    if (files.length === 0 || document.body.classList.contains("read-only")) return;
    event.preventDefault();
    event.stopPropagation(); // The page would take the file for readings.
    document.body.classList.remove("dropping");
    if (files.length > 1) toast("Drop one file at a time.");
    else send(files[0]);
  };
  return { element, update };
}

function sendLabFile(monitor, file, sensor) {
  const options = fileOptions(() => {});
  options.use("monitors");
  const name = h("input", { ...NAME_INPUT, value: sensor ?? "lab" });
  const column = h("input", { name: "column", placeholder: "detect" });
  const refusal = region();
  return dialog({
    title: `Lab values from ${file.name}`,
    action: "Upload",
    wide: true,
    content: [
      field("Sensor", name, "A new name creates one. A known name adds the values to it."),
      field("column", column, "The column of the lab's value, if the file has several."),
      options.element,
      refusal.element,
      note("Each time must be when the sample was taken. Learning from many may take a minute."),
    ],
    async submit() {
      const path = ["monitors", monitor.state.name, "sensors", name.value, "samples"];
      const query = { ...options.query(), column: column.value.trim() || null };
      refusal.show();
      return sendFile(path, file, query).catch((error) => {
        refusal.show(options.refusal(error));
        throw new Error("The upload failed, for the reason below.");
      });
    },
  });
}

function merit({ name, estimate, error, holding_error, averaging_error, judged, learned, learning }) {
  const now = estimate
    ? `${number(estimate.value, estimate.spread)} ± ${figure(2 * estimate.spread, 2)}`
    : "None at the newest reading";
  const basis = judged
    ? `Errors are on the last ${plural(judged, "lab value")}, each before the sensor saw it.`
    : "It takes about 20 lab values to tell how well the sensor does.";
  return h(
    "div",
    { class: "stack" },
    facts(
      [`${name} now`, now],
      judged > 0 && ["Its error", figure(error, 3)],
      judged > 0 && ["Holding the last lab value", `an error of ${figure(holding_error, 3)}`],
      judged > 0 && ["Averaging the last ones", `an error of ${figure(averaging_error, 3)}`],
      ["Learned from", plural(learned, "lab value"), learning && ", and still learning"],
    ),
    note(basis),
  );
}

function causes({ tags }) {
  const line = ({ tag, share, delay }) => [tag, bar(share, tags[0].share), duration(1000 * delay)];
  const lines = tags.filter(({ share }) => share >= LEAST_SHARE).map(line);
  const shown = table(["Tag that matters", "#Share", "#Delay"], lines);
  return lines.length > 0 && h("div", { class: "scroll short" }, shown);
}

/** Before the first live estimate, the line joins those that were made for the samples. */
function estimateFigure(name, readings, samples) {
  const own = ({ estimates }) => (Object.hasOwn(estimates, name) ? estimates[name] : null);
  const first = readings.findIndex(own);
  const live = readings.slice(first < 0 ? readings.length : first);
  const since = live.length > 0 ? ms(live[0].time) : Infinity;
  const points = [
    ...samples.filter(({ time, estimate }) => estimate && ms(time) < since),
    ...live.map((reading) => ({ time: reading.time, estimate: own(reading) })),
  ];
  const x = points.map(({ time }) => wall(time));
  const y = points.map(({ estimate }) => estimate?.value ?? null);
  const line = { name: "estimate", x, y, mode: "lines", line: { color: color("accent"), width: 1.5 } };
  const marks = (title, shown, symbol, tone) => ({
    name: title,
    x: shown.map(({ time }) => wall(time)),
    y: shown.map(({ value }) => value),
    mode: "markers",
    marker: { symbol, size: samples.length > 200 ? 4 : 6, color: color(tone) },
  });
  const trusted = samples.filter(({ use }) => use !== "doubted");
  const doubted = samples.filter(({ use }) => use === "doubted");
  const traces = [
    band(points),
    line,
    marks("lab value", trusted, "circle", "text"),
    // A value that is ten times too large would flatten all the rest, so it is shown on request.
    { ...marks("taken for mistyped", doubted, "x", "bad"), visible: "legendonly" },
  ];
  const layout = {
    height: HEIGHT,
    margin: { l: 64, r: 8, t: 28, b: 42 },
    showlegend: true,
    uirevision: name,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: axis({ type: "date", showgrid: false, showline: true, hoverformat: "%Y-%m-%d %H:%M:%S" }),
    yaxis: axis({ hoverformat: ",.5~r" }),
  };
  return [`The estimates of ${name}, with ${plural(samples.length, "lab value")}.`, traces, layout];
}

/** One closed shape for each unbroken run of estimates. */
function band(points) {
  const runs = [[]];
  for (const point of points) {
    if (point.estimate) runs.at(-1).push(point);
    else if (runs.at(-1).length > 0) runs.push([]);
  }
  const edge = (run, side) =>
    run.map(({ time, estimate }) => [wall(time), estimate.value + side * 2 * estimate.spread]);
  const outline = runs.flatMap((run) => [...edge(run, 1), ...edge(run, -1).reverse(), [null, null]]);
  return {
    name: "holds 95% of lab values",
    x: outline.map(([time]) => time),
    y: outline.map(([, value]) => value),
    mode: "none",
    fill: "toself",
    fillcolor: color("accent"),
    opacity: 0.18,
    hoverinfo: "skip",
  };
}
