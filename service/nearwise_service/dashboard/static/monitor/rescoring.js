// The offer to judge the stored readings again when they are out of date, and its progress.

import { h, region } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { button, toast } from "../lib/widgets.js";

const list = new Intl.ListFormat("en");

export function rescoringBanner(monitor) {
  const banner = region({ class: "banner notice spread", role: "status" });
  let running = false;

  async function rescore() {
    await monitor.change("POST", "rescore", {});
    running = true;
  }

  function progress({ done, total }) {
    const bar = h("progress", { max: total, value: done, "aria-label": "Rescoring" });
    return [h("span", {}, `Rescoring: ${count(done)} of ${plural(total, "reading")}`), bar];
  }

  function offer(stale) {
    const causes = list.format(stale.map((cause) => `the ${cause}`));
    return [
      h("p", {}, `Past scores and alarms date from before a change to ${causes}.`),
      button("Rescore the history", rescore, { class: "small primary write" }),
    ];
  }

  function update() {
    const { rescoring, stale, baseline } = monitor.state;
    if (rescoring) banner.show(progress(rescoring));
    else banner.show(baseline && stale.length > 0 && offer(stale));
    if (running && !rescoring && stale.length === 0) toast("The history is rescored.");
    running = Boolean(rescoring) || (running && stale.length > 0);
  }

  return { element: banner.element, update };
}
