// Marking readings as normal, after a look at what that would silence.
// A `subject` is {start, end} or {alarm}.

import { dialog, report } from "../lib/dialog.js";
import { h, region } from "../lib/dom.js";
import { count, plural, times } from "../lib/format.js";
import { between, stamp } from "../lib/time.js";
import { note, notices, table } from "../lib/widgets.js";
import { alarmLink } from "./episodes.js";
import { alarmLength, alarmName, leadingTags } from "./faults.js";

const subjectText = (subject) => (subject.alarm ? `alarm ${subject.alarm}` : between(subject));

export async function markNormal(monitor, ...subjects) {
  const bodies = subjects.map((subject) => ({ ...subject, normal: true }));
  const what = subjects.length > 1 ? `${subjects.length} stretches` : subjectText(subjects[0]);
  const outcome = region({ class: "stack", role: "region", "aria-label": "Preview" });
  const previews = [];
  const marks = [];
  let closed = false;

  async function preview() {
    for (const body of bodies) {
      if (closed) return;
      const progress = bodies.length > 1 && ` ${previews.length + 1} of ${bodies.length}.`;
      outcome.show(note("Trying the mark on the history…", progress));
      previews.push(await monitor.preview("POST", "labels", body));
    }
    outcome.show(losses(monitor, subjects, previews));
  }

  async function submit() {
    for (const body of bodies.slice(marks.length)) {
      marks.push(await monitor.change("POST", "labels", body));
    }
  }

  const ready = preview();
  ready.catch(() => outcome.show());
  await dialog({
    title: `Mark ${what} as normal?`,
    action: "Mark as normal",
    wide: true,
    content: [h("p", {}, "Readings like these will not alarm, whatever their cause."), outcome.element],
    ready,
    submit,
  });
  closed = true;
  if (marks.length === 0) return false;
  const rows = marks.reduce((sum, mark) => sum + mark.rows, 0);
  const undo = () => Promise.all(marks.map(({ id }) => monitor.change("DELETE", ["labels", id])));
  const warnings = marks.flatMap((mark) => mark.warnings);
  report(`Marked ${plural(rows, "reading")} as normal`, [], warnings, undo);
  return true;
}

/** The alarms that the previewed marks would silence, the most severe first. */
function losses(monitor, subjects, previews) {
  const silenced = new Set(previews.flatMap((preview) => preview.silenced));
  const byId = new Map(previews.flatMap(({ alarms }) => alarms.map((alarm) => [alarm.id, alarm])));
  const alarms = [...byId.values()].sort((a, b) => b.severity - a.severity);
  const staying = subjects.filter(({ alarm }) => alarm && !silenced.has(alarm));
  const line = (alarm) => [
    alarm.id,
    [alarmLink(monitor, alarm.id, stamp(alarm.start)), h("small", {}, leadingTags(alarm))],
    alarmName(alarm),
    times(alarm.severity),
    alarmLength(alarm),
  ];
  const columns = ["No.", "Start", "Fault", "#Severity", "#Length"];
  const total = silenced.size > 0 ? plural(silenced.size, "stored alarm") : "no stored alarm";
  return [
    h("h3", {}, `It would silence ${total}`),
    notices([
      ...new Set(previews.flatMap((preview) => preview.warnings)),
      ...staying.map(({ alarm }) => `Most of alarm ${alarm} would still be over the limit.`),
    ]),
    alarms.length > 0 && h("div", { class: "scroll short alarms" }, table(columns, alarms.map(line))),
    alarms.length < silenced.size && note(`These are the ${count(alarms.length)} most severe.`),
    previews.length > 1 && note("Each mark was tried by itself. Together they may silence more."),
    alarms.length > 0 && note("They leave the list when you rescore the history."),
  ];
}
