// A monitor's settings, in the words of process control.

import { failures } from "../fleet/baseline.js";
import { dialog, report } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { duration } from "../lib/time.js";
import { field, fold, menu, note, table } from "../lib/widgets.js";
import { ofTag } from "./bands.js";

// A setting's `unit` is "%" for a share, and "readings" for a count of them.
const SENSITIVITY = {
  false_alarm_rate: {
    title: "Normal readings over the limit",
    hint: "More catches smaller faults, and raises more false alarms.",
    unit: "%",
    limits: { min: 0.0001, max: 50 },
  },
  smoothing: {
    title: "Smoothing",
    hint: "More passes over brief spikes, and answers later.",
    unit: "%",
    limits: { min: 0, max: 99 },
  },
};
const DELAYS = {
  open_after: { title: "On-delay", hint: "Over the limit before an alarm opens.", unit: "readings" },
  close_after: { title: "Off-delay", hint: "Back to normal before it closes.", unit: "readings" },
  deadband: {
    title: "Deadband",
    hint: "How far under the limit is back to normal.",
    unit: "%",
    limits: { min: 0, max: 90 },
  },
};
const OTHERS = {
  frozen_after: {
    title: "Stuck after",
    hint: "At one value before a tag counts as stuck.",
    unit: "readings",
    limits: { min: 2 },
  },
  lags: {
    title: "Lags",
    hint: "Earlier readings that are scored with each.",
    unit: "readings",
    limits: { min: 0, max: 8 },
  },
  period: {
    title: "Time between readings",
    hint: "Leave it empty to have it measured.",
    unit: "seconds",
    limits: { required: false },
  },
  retention_days: {
    title: "Delete readings and alarms after",
    hint: "From their arrival. Leave it empty to keep everything.",
    unit: "days",
    limits: { required: false },
  },
};
const INPUT = "input";
const ROLES = {
  "": "Automatic",
  [INPUT]: "As an input",
  level: "By its value",
  difference: "By its rate of change",
  ignore: "Not at all",
};

/** Of a monitor, or of a fleet, whose answer names the units that it `failed` to change. */
export async function editSettings(monitor) {
  const { state } = monitor;
  const numbers = (settings) =>
    Object.entries(settings).map(([name, setting]) => numberSetting(state, name, setting));
  const [sensitivity, delays, others] = [SENSITIVITY, DELAYS, OTHERS].map(numbers);
  const running = runningSetting(state);
  const roles = tagRoles(state);
  const settings = [...sensitivity, ...delays, ...others, running, ...roles.settings];
  const values = () => settings.map(({ value }) => JSON.stringify(value()));
  const before = values();
  const grid = (parts) =>
    h(
      "div",
      { class: "fields" },
      parts.map((part) => part.element),
    );
  const saved = await dialog({
    title: "Settings",
    action: "Save",
    wide: true,
    content: [
      h("h3", {}, "Sensitivity"),
      grid(sensitivity),
      h("h3", {}, "Delays"),
      grid(delays),
      h("h3", {}, "When the process runs"),
      running.element,
      fold("Inputs, and how each tag is watched", roles.element),
      fold("More settings", grid(others)),
      note(
        "A change to the sensitivity, the lags, the running condition or a tag fits the baseline " +
          "again, which closes an open alarm.",
      ),
    ],
    // Only what was changed is sent, so that a colleague's change to another setting stays.
    submit() {
      const after = values();
      const changed = settings.filter((_, at) => after[at] !== before[at]);
      const changes = Object.fromEntries(changed.map(({ name, value }) => [name, value()]));
      return changed.length > 0 && monitor.change("PATCH", [], changes);
    },
  });
  if (saved) report("The settings are saved", [], failures(saved.failed ?? []));
}

/** Drops the digits that scaling a binary fraction adds. */
const rounded = (value) => Number(value.toPrecision(12));
const numberInput = (attributes) => h("input", { type: "number", step: "any", ...attributes });

// Each setting has a `name`, an `element`, and `value()`, which reads the element.

function numberSetting({ config, period }, name, { title, hint, unit, limits }) {
  const scale = unit === "%" ? 100 : 1;
  const counted = unit === "readings";
  const lasting = h("span");
  const showLength = () => {
    lasting.textContent = counted && period ? ` About ${duration(1000 * period * input.value)}.` : "";
  };
  const input = numberInput({
    name,
    value: config[name] === null ? null : rounded(scale * config[name]),
    required: true,
    oninput: showLength,
    ...(counted && { min: 1, step: 1 }),
    ...limits,
  });
  showLength();
  const value = () => (input.value === "" ? null : rounded(input.value / scale));
  return { name, element: field(`${title} (${unit})`, input, [hint, lasting]), value };
}

function runningSetting({ config: { running }, tags }) {
  const names = [...new Set([...tags, running?.tag ?? []].flat())];
  const options = [["", "It always runs"], ...names.map((name) => [name, name])];
  const tag = menu(options, running?.tag, { onchange: enable });
  const sides = Object.entries({ above: "above", below: "below" });
  const side = menu(sides, running?.below == null ? "above" : "below");
  const level = numberInput({ value: running?.above ?? running?.below, required: true });
  const settle = numberInput({
    name: "running.settle",
    value: running?.settle ?? 0,
    min: 0,
    step: 1,
    required: true,
  });

  function enable() {
    for (const control of [side, level, settle]) control.disabled = !tag.value;
  }

  enable();
  const element = h(
    "div",
    { class: "fields narrow" },
    field("While the tag", tag, "Otherwise it is off, and not scored."),
    field("Is", side),
    field("The value", level),
    field("Settling (readings)", settle, "Passed over after each start."),
  );
  const condition = () => ({ tag: tag.value, [side.value]: +level.value, settle: +settle.value });
  return { name: "running", element, value: () => (tag.value ? condition() : null) };
}

/** One menu for each tag sets both `inputs` and `treatments`, since an input takes no treatment. */
function tagRoles({ config: { inputs, treatments }, tags }) {
  const menus = [...new Set([...tags, ...inputs, ...Object.keys(treatments)])].map((tag) => {
    const role = inputs.includes(tag) ? INPUT : ofTag(treatments, tag);
    return [tag, menu(Object.entries(ROLES), role, { "aria-label": `Watch ${tag}` })];
  });
  const element = [
    note("An input, such as the load or the weather, explains the other tags and never alarms."),
    note("Watch a counter or a totaliser by its rate of change. Leave out a clock or a row number."),
    h("div", { class: "scroll short" }, table(["Tag", "#Watched"], menus)),
  ];
  const roles = () => menus.map(([tag, { value }]) => [tag, value]).filter(([, role]) => role);
  const chosenInputs = () => roles().flatMap(([tag, role]) => (role === INPUT ? [tag] : []));
  const chosenTreatments = () => Object.fromEntries(roles().filter(([, role]) => role !== INPUT));
  const settings = [
    { name: "inputs", value: chosenInputs },
    { name: "treatments", value: chosenTreatments },
  ];
  return { element, settings };
}
