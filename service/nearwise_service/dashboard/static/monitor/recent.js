// A report on the whole history or its last days, which is too costly to fetch for each reading.

import { iso, ms } from "../lib/time.js";
import { menu } from "../lib/widgets.js";

const DAYS = [
  ["", "The whole history"],
  ["1", "Its last day"],
  ["7", "Its last 7 days"],
  ["30", "Its last 30 days"],
  ["365", "Its last year"],
];
const DAY_MS = 86_400_000;

/**
 * `menu` chooses the span, and `get()` gives the answer of the monitor's route `part` for it.
 * An answer is kept for `freshMs`, unless the monitor changes or an alarm opens or closes.
 */
export function recentReport(monitor, part, { query, freshMs }) {
  const days = menu(DAYS, "", { "aria-label": `Span of the ${part}`, onchange: monitor.refresh });
  let asked, answer;

  async function get() {
    const { last_time, alarm, drift } = monitor.state;
    const age = Math.floor(Date.now() / freshMs);
    const key = [days.value, monitor.edition(), alarm?.id, drift?.id, age].join();
    if (key !== asked) {
      const start = days.value ? iso(ms(last_time) - days.value * DAY_MS) : null;
      answer = await monitor.get(part, { ...query, start });
      asked = key;
    }
    return answer;
  }

  return { menu: days, get };
}
