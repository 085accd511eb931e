// The service's key, kept for this tab only.

import { dialog } from "./dialog.js";
import { h } from "./dom.js";
import { field } from "./widgets.js";

const ITEM = "nearwise.key";
let asking = null;

export const storedKey = () => sessionStorage.getItem(ITEM);
export const forgetKey = () => sessionStorage.removeItem(ITEM);

/** Resolves once a key that `accepts` takes is stored. All waiting requests share one dialog. */
export function askForKey(accepts) {
  asking ??= ask(accepts).then(() => {
    asking = null;
    dispatchEvent(new Event("keychange"));
  });
  return asking;
}

async function ask(accepts) {
  const input = { name: "key", type: "password", required: true, autocomplete: "current-password" };
  const form = {
    title: "This service needs a key",
    action: "Continue",
    cancellable: false,
    content: field(
      "Key",
      h("input", input),
      "Ask whoever runs it for NEARWISE_API_KEY, or for NEARWISE_READ_KEY to look only.",
    ),
    async submit(values) {
      const key = values.get("key").trim();
      if (!(await accepts(key))) throw new Error("That key is wrong. Check it, and try again.");
      sessionStorage.setItem(ITEM, key);
      return true;
    },
  };
  // Escape closes any dialog, but nothing can be shown without the key.
  while (!(await dialog(form)));
}
