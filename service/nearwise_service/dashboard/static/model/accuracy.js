// Learned against Euclidean accuracy, over the model's life.

import { axis, chart, color } from "../lib/chart.js";
import { h, region } from "../lib/dom.js";
import { count, percent } from "../lib/format.js";
import { card, empty, scrolling, table } from "../lib/widgets.js";

const MOST_RARE = 8;
const SERIES = [
  { key: "learned", name: "Learned", tone: "accent", width: 2.5 },
  { key: "euclidean", name: "Euclidean", tone: "series-1", width: 2 },
  { key: "last_label", name: "Previous label", tone: "faint", width: 1.5, dash: "dot" },
];

export function accuracyCard(model) {
  const plot = chart(model.signal);
  const nothing = empty("Nothing is scored yet", "Send more rows, with labels that differ.");
  const about = h("span");
  const rare = region();
  const element = card({ title: "Accuracy", about, span: 7 }, plot.element, nothing, rare.element);

  function rareTable(scores) {
    const rows = scores.map(({ label, share, precision, recall, rows }) => [
      model.labels.chip(label),
      percent(share),
      precision == null ? "never named" : percent(precision),
      percent(recall),
      count(rows),
    ]);
    return scrolling(table(["Rare label", "#Of rows", "#Precision", "#Recall", "#Tested"], rows));
  }

  async function update() {
    const { accuracy, seen } = model.state;
    const measure = model.numeric ? "The share of the variance explained" : "The share right";
    about.textContent = `${measure}, when each row is predicted before it is learned.`;
    rare.show(accuracy?.rare.length > 0 && rareTable(accuracy.rare.slice(0, MOST_RARE)));
    const past = (await model.get("accuracy")).history.filter((point) => point.seen < seen);
    const history = accuracy ? [...past, { ...accuracy, seen }] : past;
    nothing.hidden = history.length > 0;
    plot.element.hidden = history.length === 0;
    if (history.length === 0) return;

    const traces = SERIES.map(({ key, name, tone, width, dash }) => ({
      name,
      x: history.map((point) => point.seen),
      y: history.map((point) => point[key]),
      mode: history.length < 12 ? "lines+markers" : "lines",
      line: { color: color(tone), width, dash },
      cliponaxis: false,
    }));
    const latest = SERIES.map(({ key, name }) => `${name} ${percent(history.at(-1)[key])}`);
    await plot.draw(`Accuracy over time. Now: ${latest.join(", ")}.`, traces, {
      height: 310,
      margin: { l: 48, r: 12, t: 8, b: 40 },
      hovermode: "x unified",
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
      uirevision: true,
      xaxis: axis({
        title: { text: "Rows seen", font: { size: 12 } },
        tickformat: ",~r",
        showgrid: false,
      }),
      // The variance explained has no lower bound, but below 0 is worse than guessing the mean.
      yaxis: axis({
        tickformat: ".0%",
        hoverformat: ".1%",
        autorangeoptions: { clipmin: -0.1, clipmax: 1.005 },
      }),
    });
  }

  return { element, update };
}
