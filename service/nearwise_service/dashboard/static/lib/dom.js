// Building elements. Strings only ever become text nodes, so users' text is never markup.

const present = (children) =>
  children.flat(Infinity).filter((child) => child != null && child !== false);

/** An element. `on…` attributes are handlers, `style` is text or an object, and false or null is absent. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style" && typeof value === "object") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/**
 * A part of the page that live data redraws.
 *
 * `show` leaves it alone if it would look the same, so a handler may rely only on what the markup
 * shows. Otherwise the focus stays on the control with the same `data-key`, and folds stay open.
 */
export function region(attributes = {}, tag = "div") {
  const element = h(tag, { tabindex: -1, ...attributes });
  return {
    element,
    show(...children) {
      const next = h(tag, {}, children);
      const open = [...element.querySelectorAll("details[open]")].map((fold) => fold.dataset.key);
      for (const fold of next.querySelectorAll("details")) {
        fold.open = open.includes(fold.dataset.key);
      }
      if (next.innerHTML === element.innerHTML) return;
      const focused = element.contains(document.activeElement) && document.activeElement;
      element.replaceChildren(...next.childNodes);
      if (!focused) return;
      const twin = [...element.querySelectorAll("[data-key]")].find(
        (control) => control.dataset.key === focused.dataset.key,
      );
      (twin ?? element).focus({ preventScroll: true });
    },
  };
}
