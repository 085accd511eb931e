// A warning, above every page, while notices do not reach somebody.

import { get } from "./lib/api.js";
import { h, region } from "./lib/dom.js";
import { live } from "./lib/live.js";
import { stamp } from "./lib/time.js";

export function receiverWarnings() {
  const warnings = region({ id: "receivers", role: "status" });
  const watching = new AbortController();
  live(watching.signal, async () => {
    const { receivers } = await get(["receivers"]);
    if (receivers.length === 0) watching.abort();
    warnings.show(receivers.filter((receiver) => receiver.failures > 0).map(warning));
  });
  return warnings.element;
}

function warning({ number, service, failing_since, error }) {
  const since = stamp(failing_since);
  const text = `Notices have not reached receiver ${number} (${service}) since ${since}.`;
  return h("p", { class: "notice error" }, `${text} ${error} They are kept, and sent again.`);
}
