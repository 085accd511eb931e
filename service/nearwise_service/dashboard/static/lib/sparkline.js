// A small trend about zero, for a table's cell.

const SVG = "http://www.w3.org/2000/svg";
const HEIGHT = 100;

function shape(tag, attributes, ...children) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Evenly spaced `values`, of which null is a gap, over a band from -`reach` to `reach`. */
export function sparkline(values, reach) {
  const top = Math.max(reach, ...values);
  const bottom = Math.min(-reach, ...values);
  const y = (value) => Math.round(HEIGHT * (top > bottom ? (top - value) / (top - bottom) : 0.5));
  const step = (value, x) =>
    value === null ? "" : `${values[x - 1] == null ? "M" : "L"}${x} ${y(value)}h0`;
  const width = Math.max(1, values.length - 1);
  const frame = { viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: "none" };
  return shape(
    "svg",
    { class: "sparkline", "aria-hidden": "true", ...frame },
    shape("rect", { y: y(reach), width, height: y(-reach) - y(reach) }),
    shape("path", { d: values.map(step).join("") }),
  );
}
