// Shelving: silencing a monitor until a set time, as during maintenance.

import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { fromStamp, iso, STAMP_FORM, stamp } from "../lib/time.js";
import { button, field, note } from "../lib/widgets.js";

const HOURS = { "1 hour": 1, "8 hours": 8, "1 day": 24, "7 days": 168 };
const EFFECT = "Readings are scored and alarms listed, but none is announced.";

const inHours = (hours) => stamp(Date.now() + hours * 3_600_000);

export function shelve(monitor) {
  const { shelved } = monitor.state;
  const proposed = shelved ? stamp(shelved.until) : inHours(8);
  const until = h("input", { name: "until", value: proposed, required: true });
  const reason = h("input", { name: "reason", value: shelved?.reason });
  const shortcuts = Object.entries(HOURS).map(([text, hours]) =>
    button(text, () => (until.value = inHours(hours)), { class: "small" }),
  );
  return dialog({
    title: "Shelve the alarms",
    action: "Shelve",
    content: [
      note(`${EFFECT} One that is still open at the end is announced then.`),
      field("Until", until),
      h("div", { class: "row" }, shortcuts),
      field("Reason", reason, "For whoever looks next. It may be empty."),
    ],
    submit() {
      const end = fromStamp(until.value);
      if (Number.isNaN(end)) throw new Error(`Write the end as ${STAMP_FORM}.`);
      const body = { until: iso(end), reason: reason.value.trim() || undefined };
      return monitor.change("POST", "shelve", body);
    },
  });
}

export function shelvedNotice(monitor) {
  const { until, reason } = monitor.state.shelved;
  return h(
    "div",
    { class: "notice spread" },
    h("p", {}, `Shelved until ${stamp(until)}${reason ? ` (${reason})` : ""}. ${EFFECT}`),
    button("End shelving", () => monitor.change("DELETE", "shelve"), { class: "small write" }),
  );
}
