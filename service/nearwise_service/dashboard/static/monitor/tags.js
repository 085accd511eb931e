// Which tags' trends are drawn, and how: the user's choice, or else those behind the alarm on show.

import { h, region } from "../lib/dom.js";
import { button, menu } from "../lib/widgets.js";

const USUAL = 3;
const MOST = 8;
const VIEWS = {
  values: "Actual and expected",
  residuals: "Actual less expected",
  drift: "Drift from the baseline",
};

export function tagPicker(monitor) {
  const chips = region({ class: "row" });
  const offered = region({ "aria-label": "Tag to add", tabindex: null }, "select");
  const add = button("Add trend", () => choose([...current(), offered.element.value]), {
    class: "small",
  });
  const adder = h("div", { class: "row" }, offered.element, add);
  const view = menu(Object.entries(VIEWS), "values", {
    "aria-label": "What the trends show",
    onchange: monitor.refresh,
  });
  const entry = (text, tone) => h("span", { class: `key ${tone}` }, text);
  const legend = h("span", { class: "row muted" }, entry("actual", "trend"), entry("expected", "expected"));
  const viewer = h("div", { class: "row viewer" }, legend, view);
  let chosen = null;

  function current() {
    const blamed = monitor.alarm?.tags.map(({ tag }) => tag) ?? [];
    return chosen ?? [...new Set([...blamed, ...monitor.state.tags])].slice(0, USUAL);
  }

  function choose(tags) {
    chosen = tags.slice(-MOST);
    update();
    monitor.refresh();
  }

  function update() {
    const tags = current();
    const chip = (tag) =>
      button(tag, () => choose(current().filter((other) => other !== tag)), {
        class: "small removable",
        "aria-label": `Remove the trend of ${tag}`,
      });
    const others = monitor.state.tags.filter((tag) => !tags.includes(tag));
    chips.show(tags.map(chip));
    offered.show(others.map((tag) => h("option", { value: tag }, tag)));
    adder.hidden = others.length === 0;
    viewer.hidden = !monitor.state.baseline;
    legend.hidden = showing() !== "values";
    return tags;
  }

  const showing = () => (monitor.state.baseline ? view.value : "values");

  function showDrift(tag) {
    view.value = "drift";
    choose([tag, ...current().filter((other) => other !== tag)].slice(0, MOST));
  }

  function reset() {
    chosen = null;
    if (view.value === "drift") view.value = "values";
  }

  const element = h("div", { class: "row trends" }, chips.element, adder, viewer);
  return { element, update, current, reset, showing, showDrift };
}
