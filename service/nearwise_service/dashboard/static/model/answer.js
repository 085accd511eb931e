// A part of a card that shows what some queries answer, and outlasts their failure.

import { region } from "../lib/dom.js";
import { button, empty } from "../lib/widgets.js";

/**
 * `update` shows what `describe` gives, unless a later call has overtaken it. `title` heads an error.
 * `stale` is true after an error that may pass, and the page's next refresh then tries again.
 */
export function answer(describe, title) {
  const body = region({ class: "stack" });
  const part = { element: body.element, update, stale: false };
  let turn = 0;

  async function update() {
    const mine = ++turn;
    let content;
    let stale = false;
    try {
      content = await describe();
    } catch (error) {
      stale = ![400, 404, 422].includes(error.status);
      const again = stale && button("Try again", update, { class: "link" });
      content = empty(title(), error.message, " ", again);
    }
    if (mine !== turn) return;
    part.stale = stale;
    const sheet = () => body.element.querySelector(".sheet");
    const left = sheet()?.scrollLeft;
    body.show(content);
    sheet()?.scrollTo({ left });
  }

  return part;
}
