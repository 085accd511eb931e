// plotly.js, loaded at the first chart and dressed in the page's theme.

import { ApiError } from "./api.js";
import { h } from "./dom.js";

const CONFIG = { displayModeBar: false, showTips: false, typesetMath: false };
const ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;" };
const NOT_LOADED = "The chart library did not load. Check the network, and that plotly is installed.";
let loading;

/** Users' text for plotly, which reads some tags as markup. Never put it in a `hovertemplate`. */
export const plain = (text) => String(text).replace(/[&<>]/g, (mark) => ENTITIES[mark]);

export const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

export const axis = (settings) => ({
  gridcolor: color("grid"),
  linecolor: color("line"),
  zeroline: false,
  ticklabelstandoff: 4,
  fixedrange: true,
  ...settings,
});

function load() {
  loading ??= new Promise((resolve, reject) => {
    const onerror = () => {
      loading = null;
      reject(new ApiError(0, NOT_LOADED));
    };
    document.head.append(h("script", { src: "static/plotly.min.js", onload: resolve, onerror }));
  });
  return loading;
}

/** A chart that lives until `signal` aborts. `onClick` gets the `customdata` of a clicked point. */
export function chart(signal, onClick) {
  const element = h("div", { class: "chart", role: "img" });
  const resizing = new ResizeObserver(() => {
    if (element.clientWidth) Plotly.relayout(element, { width: element.clientWidth });
  });
  let drawn = null;
  signal.addEventListener("abort", () => {
    resizing.disconnect();
    if (drawn) Plotly.purge(element);
  });

  /** `summary` is what a screen reader says in the chart's place. */
  async function draw(summary, traces, layout) {
    await load();
    const figure = JSON.stringify([traces, layout]);
    if (signal.aborted || figure === drawn) return;
    const first = drawn === null;
    drawn = figure;
    element.ariaLabel = summary;
    const font = { family: getComputedStyle(element).fontFamily, size: 12, color: color("muted") };
    const theme = {
      font,
      width: element.clientWidth || undefined,
      paper_bgcolor: color("surface"),
      plot_bgcolor: color("surface"),
      showlegend: false,
      dragmode: false,
      hoverlabel: {
        bgcolor: color("surface"),
        bordercolor: color("line"),
        font: { ...font, color: color("text") },
        namelength: -1,
      },
    };
    await Plotly.react(element, traces, { ...theme, ...layout }, CONFIG);
    if (!first || signal.aborted) return;
    resizing.observe(element);
    if (onClick) element.on("plotly_click", ({ points }) => onClick(points[0].customdata));
  }

  return { element, draw };
}
