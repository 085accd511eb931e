// What a monitor has been taught: its baseline, and the labelled faults.

import { dialog } from "../lib/dialog.js";
import { h, region } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { between, stamp } from "../lib/time.js";
import { button, card, empty, notices, table } from "../lib/widgets.js";
import { stretchLink } from "./episodes.js";
import { someOf } from "./status.js";

const TREATED = { drifting: "Drifting tags", constant: "Constant tags", ignored: "Ignored tags" };

export function baselineCard(monitor) {
  const body = region({ class: "stack" });

  function update() {
    const { baseline, warnings } = monitor.state;
    if (!baseline) {
      return body.show(empty("No baseline", "Drag over a normal stretch of the chart to set one."));
    }
    const fact = (title, ...value) => [h("dt", {}, title), h("dd", {}, value)];
    const treated = Object.entries(TREATED).filter(([key]) => baseline[key].length > 0);
    const facts = [
      fact(
        "Ranges",
        baseline.ranges.map((range) => h("div", {}, stretchLink(monitor, range))),
      ),
      fact("Readings", count(baseline.rows)),
      fact("Limit", number(baseline.limit)),
      treated.map(([key, title]) => fact(title, someOf(baseline[key]))),
    ];
    body.show(h("dl", { class: "facts" }, facts), notices(warnings));
  }

  const about = "Normal running. It stays as it is until someone sets another.";
  return { element: card({ title: "Baseline", about, span: 6 }, body.element), update };
}

export function labelsCard(monitor) {
  const body = region({ class: "scroll short" });

  function line(episode) {
    const { id, label, rows, start } = episode;
    const remove = () =>
      dialog({
        title: `Remove the label ${label}?`,
        content: h("p", {}, `The monitor forgets what it learned from ${between(episode)}.`),
        action: "Remove",
        danger: true,
        submit: () => monitor.change("DELETE", ["labels", id]),
      });
    const attributes = {
      class: "small quiet write",
      "aria-label": `Remove ${label}`,
      "data-key": id,
    };
    const link = stretchLink(monitor, episode, stamp(start));
    return [label, link, count(rows), button("Remove", remove, attributes)];
  }

  function update() {
    body.show(
      monitor.labels.length
        ? table(["Label", "Start", "#Readings", "#"], monitor.labels.map(line))
        : empty("No faults are labelled", "Drag over one on the chart, or label an alarm."),
    );
  }

  const about = "The episodes from which faults are named.";
  return { element: card({ title: "Labelled faults", about, span: 6 }, body.element), update };
}
