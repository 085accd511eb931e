// Which tags' trends are drawn: the user's choice, or else those behind the alarm on show.

import { h, region } from "../lib/dom.js";
import { button } from "../lib/widgets.js";

const USUAL = 3;
const MOST = 8;

export function tagPicker(monitor) {
  const chips = region({ class: "row" });
  const menu = region({ "aria-label": "Tag to add", tabindex: null }, "select");
  const add = button("Add trend", () => choose([...current(), menu.element.value]), {
    class: "small",
  });
  const adder = h("div", { class: "row" }, menu.element, add);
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
    menu.show(others.map((tag) => h("option", { value: tag }, tag)));
    adder.hidden = others.length === 0;
    return tags;
  }

  const element = h("div", { class: "spread trends" }, chips.element, adder);
  return { element, update, reset: () => (chosen = null) };
}
