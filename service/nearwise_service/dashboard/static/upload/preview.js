// What an upload would do: the rows that it adds, each column's role, and what looks like a mistake.

import { h } from "../lib/dom.js";
import { count, plural, someOf } from "../lib/format.js";
import { between } from "../lib/time.js";
import { button, menu, note, table } from "../lib/widgets.js";
import { exact } from "../model/values.js";

const MOST_COLUMNS = 400;
const MOST_WARNINGS = 8;
const LIKE_LABEL = /^(target|class|outcome|result|y)$/i;
// Each role's title, and the options that give it to a column.
const ROLES = {
  models: {
    feature: ["Number", (name) => ({ feature: name })],
    category: ["Category", (name) => ({ categorical: name })],
    label: ["Label", (name) => ({ label: name, target: "" })],
    target: ["Number to predict", (name) => ({ label: name, target: "number" })],
    id: ["Id", (name) => ({ id: name })],
    time: ["Time", (name) => ({ time: name })],
    meta: ["Note (meta)", (name) => ({ meta: name })],
    ignored: ["Left out", (name) => ({ ignore: name })],
  },
  monitors: {
    feature: ["Tag", (name) => ({ feature: name })],
    time: ["Time", (name) => ({ time: name })],
    tag: ["Names of tags", (name) => ({ tag: name })],
    value: ["Values of tags", (name) => ({ value: name })],
    ignored: ["Left out", (name) => ({ ignore: name })],
  },
};
ROLES.fleets = { asset: ["Names of units", (name) => ({ asset: name })], ...ROLES.monitors };
// What a fix's button says, by its option.
const FIXES = {
  id_prefix: () => "Keep both",
  skip_stored: () => "Skip the stored rows",
  ignore_case: () => "Take them for the same",
  new_features: () => "Add new features",
  ignore: () => "Leave them out",
  meta: () => "Keep them as notes",
  shuffle: () => "Shuffle",
  categorical: () => "Use them as categories",
  target: () => "Predict a number",
  dayfirst: (on) => (on ? "The day comes first" : "The month comes first"),
  yearfirst: (on) => (on ? "The year comes first" : "The year comes last"),
  label: (name) => `Use ${name} as the label`,
};
// What the button says that lets a finding stand, by its kind.
const WAIVERS = {
  ids_restart: "Replace the stored rows",
  already_stored: "Send them again",
  no_common_column: "Add them anyway",
  running_number: "Learn from them",
  ambiguous_dates: "Keep them as text",
  sorted_by_label: "Keep the order",
  text_column: "Keep them as notes",
  number_target: "They are classes",
  no_label: "There are no labels",
};

/** The service's findings, and those that only matter to someone who can be asked. */
export function findingsOf(preview) {
  if (preview.kind === "fleets") return [];
  if (preview.kind === "monitors") {
    const { filled, tags, new_tags: added } = preview;
    const known = tags.length - added.length;
    const message = `The monitor has ${count(known)} of this file's ${plural(tags.length, "tag")}.`;
    const strange = filled && known < added.length;
    return strange ? [{ kind: "no_common_column", message, fixes: [] }] : [];
  }
  const { columns, findings, exists } = preview;
  if (columns.some(({ role }) => role === "label")) return findings;
  const free = columns.filter(({ role, known }) => !known && !["id", "time"].includes(role));
  const likely = free.find(({ name }) => LIKE_LABEL.test(name)) ?? free.at(-1);
  const message =
    "No column is taken for the label, which is what a model learns to predict. " +
    "Give one that role below." +
    (exists ? " To get predictions for these rows instead, cancel and press Predict a file." : "");
  return [
    { kind: "no_label", message, fixes: likely ? [{ label: likely.name }] : [] },
    ...findings,
  ];
}

/** A finding, with a button for each fix. `waive` lets it stand, and `elsewhere` changes the name. */
export function findingNotice({ kind, message, fixes }, { options, waive, elsewhere }) {
  // A click moves the next finding up, and `write` keeps a double click off its buttons.
  const choose = (text, action) => button(text, action, { class: "small write" });
  const fix = (changes) => {
    const words = Object.entries(changes).map(
      ([name, value]) => FIXES[name]?.(value) ?? `${name}=${value}`,
    );
    const key = JSON.stringify(changes);
    return button(words.join(", "), () => options.set(changes), {
      class: "small write fix",
      "data-key": key,
    });
  };
  const buttons = [
    fixes.map(fix),
    kind === "no_common_column" && choose("Use a new name", elsewhere),
    // The service refuses other columns unless it is told to take them.
    !fixes.some((each) => each.new_features) &&
      choose(WAIVERS[kind] ?? "Leave it so", () => waive(kind)),
  ];
  // The buttons stand for the last sentence, if that only names their options.
  const words = fixes.length ? message.replace(/(?<=\. )(To|Set|If that is meant,) [^.`]*`.*`[^`]*$/, "") : message;
  return h(
    "div",
    { class: "notice stack" },
    h("p", {}, options.pressable(words)),
    h("div", { class: "row" }, buttons),
  );
}

/** A fleet's answer, with its members' summed up under the names that a monitor's has. */
export function pooled(answer) {
  const { members } = answer;
  if (!members) return answer;
  const all = (field) => [...new Set(members.flatMap((member) => member[field] ?? []))];
  const sum = (field) => [field, members.reduce((total, member) => total + member[field], 0)];
  const tags = all("tags");
  return {
    ...answer,
    ...Object.fromEntries(["repeated", "merged", "conflicts", "late"].map(sum)),
    tags,
    // Every tag is new to a new unit, so a tag is new only if no unit has it.
    new_tags: tags.filter((tag) => members.every((member) => !member.tags.includes(tag) || member.new_tags.includes(tag))),
    roles: members[0].roles,
    start: all("start").sort()[0],
    end: all("end").sort().at(-1),
    warnings: [...answer.warnings, ...all("warnings").slice(0, MOST_WARNINGS)],
  };
}

/** What happens to the rows, as sentences. It reads a preview, or the answer to the upload itself. */
export function effects(kind, answer) {
  const sentences =
    kind === "models"
      ? [
          [answer.replaced, "Replacing a stored row"],
          [answer.repeated, "Stored already"],
          [answer.skipped, "Skipped"],
          [answer.pushed_out, "Pushed out of a full memory"],
        ]
      : [
          [answer.repeated, "Stored already"],
          [answer.merged, "Adding tags to a stored reading"],
          [answer.conflicts, "At odds with a stored value, which stands"],
          [answer.late, "Older than the newest reading"],
        ];
  return sentences.filter(([rows]) => rows).map(([rows, text]) => `${text}: ${count(rows)}.`);
}

export function summary(preview) {
  const { kind, name, exists } = preview;
  const [noun, added] =
    kind === "models"
      ? ["model", plural(preview.new, "new row")]
      : [preview.members ? "fleet" : "monitor", plural(preview.accepted, "new reading")];
  const title = exists
    ? `Adds ${added} to ${name}.`
    : `Creates the ${noun} ${name}, with ${added}.`;
  const details = [
    ...effects(kind, preview),
    preview.columns && task(preview.columns),
    preview.members && `${plural(preview.members.length, "unit")}: ${someOf(preview.members.map(({ asset }) => asset))}.`,
    preview.start && `${plural(preview.tags.length, "tag")}, from ${between(preview)}.`,
    preview.absent?.length && `The file lacks ${someOf(preview.absent)}.`,
  ];
  return h(
    "p",
    { class: "subject" },
    h("strong", {}, title),
    " ",
    details.filter(Boolean).join(" "),
  );
}

/** What an upload would do, as text that is equal for two previews unless that differs. */
export function gist(preview) {
  const { kind, exists, name, columns, roles, sample, start, end } = preview;
  const added = preview.new ?? preview.accepted;
  const read = [columns ?? roles, sample, start, end];
  return JSON.stringify([kind, exists && name, added, effects(kind, preview), read]);
}

function task(columns) {
  const having = (wanted) => columns.filter(({ role }) => role === wanted);
  const [label] = having("label");
  const features = plural(having("feature").length + having("category").length, "column");
  return label && `It learns to predict “${label.name}” from ${features}.`;
}

/** The columns, each with a menu of roles. */
export function roleTable(preview, options) {
  const { kind, exists, sample } = preview;
  const columns =
    preview.columns ??
    Object.entries(preview.roles).map(([name, role]) => ({
      name,
      role,
      known: !preview.new_tags.includes(name),
    }));
  const numeric = sample?.some(({ label }) => typeof label === "number");
  // A model that exists has settled what its labels are.
  const barred = exists && (numeric ? "label" : "target");

  function line({ name, role, known }) {
    const chosen = role === "label" && numeric ? "target" : role;
    const titles = Object.entries(ROLES[kind]).map(([value, [title]]) => [value, title]);
    const offered = titles.filter(([value]) => value !== barred);
    if (!(chosen in ROLES[kind])) offered.push([chosen, chosen]);
    const onchange = ({ target }) => options.set(ROLES[kind][target.value][1](name));
    const title = `Role of ${name}`;
    const added = exists && !known && ["feature", "category"].includes(role);
    return [
      [name, " ", added && h("span", { class: "badge warn" }, "new")],
      menu(offered, chosen, { "aria-label": title, "data-key": title, onchange }),
      ...(sample ? [h("span", { class: "muted" }, firstValues(sample, name, role))] : []),
    ];
  }

  const rest = columns.length - MOST_COLUMNS;
  const titles = ["Column", "Role", ...(sample ? ["First values"] : [])];
  return [
    h("div", { class: "roles" }, table(titles, columns.slice(0, MOST_COLUMNS).map(line))),
    rest > 0 && note(`${plural(rest, "more column")}. Give them roles under More options.`),
  ];
}

function firstValues(sample, name, role) {
  if (role === "ignored") return "";
  const value = (row) => {
    if (role === "id" || role === "label") return row[role];
    const cells = Object.entries({ ...row.meta, ...row.features });
    const alike = ([key]) => key.toLowerCase() === name.toLowerCase();
    return (cells.find(([key]) => key === name) ?? cells.find(alike))?.[1];
  };
  return sample.slice(0, 3).map(value).map(exact).join(" · ");
}
