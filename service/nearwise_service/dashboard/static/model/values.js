// A row's values as people read, type and paste them.

import { figure, magnitude } from "../lib/format.js";

/** A number to as many digits as a file is likely to have, or any other value as text. */
export function exact(value) {
  if (typeof value === "number") return figure(value, 12);
  return value == null ? "–" : typeof value === "string" ? value : JSON.stringify(value);
}

/** Two values, with enough digits to show the first two of their difference. */
export function apart(a, b) {
  if (typeof a !== "number" || typeof b !== "number" || a === b) return [exact(a), exact(b)];
  const needed = magnitude(Math.max(Math.abs(a), Math.abs(b))) - magnitude(a - b) + 2;
  return [a, b].map((value) => figure(value, Math.min(17, Math.max(4, needed))));
}

/** A predicted number and its spread, both rounded at the spread's second digit. */
export function estimate(value, spread) {
  if (!value || !spread) return [exact(value), exact(spread)];
  const digits = magnitude(value) - magnitude(spread) + 2;
  return [figure(value, Math.min(17, Math.max(2, digits))), figure(spread, 2)];
}

/** The number in some text, with either decimal mark. Throws if there is none, or there are two. */
export function readNumber(text) {
  let bare = text.trim().replace("−", "-");
  if (/^(true|false)$/i.test(bare)) return Number(/true/i.test(bare));
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(bare)) {
    const readings = ["", "."].map((mark) => bare.replace(",", mark)).join(" or ");
    throw new Error(`“${text}” may have thousands or decimals. Write ${readings}.`);
  }
  // Thousands, parted by a mark that is not the decimal one. A single point is a decimal one.
  const grouped = bare.match(/^[+-]?[1-9]\d{0,2}([,.'\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?$/);
  if (grouped && (grouped[1] !== "." || grouped[2] || grouped[3])) {
    bare = bare.replaceAll(grouped[1], "");
  }
  bare = bare.replace(",", ".");
  if (!/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(bare) || !Number.isFinite(Number(bare))) {
    throw new Error(`“${text}” is not a number. Leave it empty if there is no value.`);
  }
  return Number(bare);
}

/** The lines of cells in text from a spreadsheet or a CSV file. */
export function readCells(text) {
  const unquoted = text.replace(/"[^"]*"/g, "");
  const separator = ["\t", ";"].find((mark) => unquoted.includes(mark)) ?? ",";
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"|([^${separator}\n]*))(${separator}|\n)`, "g");
  const lines = [[]];
  for (const [, quoted, plain, end] of `${text.replaceAll("\r", "")}\n`.matchAll(cell)) {
    lines.at(-1).push((quoted?.replaceAll('""', '"') ?? plain).trim());
    if (end === "\n") lines.push([]);
  }
  return lines.filter((cells) => cells.some(Boolean));
}
