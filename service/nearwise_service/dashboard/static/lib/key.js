// The service's key, kept for this tab only.

import { dialog } from "./dialog.js";
import { h } from "./dom.js";
import { field } from "./widgets.js";

const ITEM = "nearwise.key";
let asking = null;

export const storedKey = () => sessionStorage.getItem(ITEM);
export const forgetKey = () => sessionStorage.removeItem(ITEM);

export function authorization(key = storedKey()) {
  if (!key) return {};
  // A header holds bytes, and the service compares them with its key's UTF-8.
  return { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` };
}

/** Resolves once a key that the service takes is stored. All waiting requests share one dialog. */
export function askForKey() {
  asking ??= ask().then(() => {
    asking = null;
    dispatchEvent(new Event("keychange"));
  });
  return asking;
}

async function ask() {
  const input = { name: "key", type: "password", required: true, autocomplete: "current-password" };
  const form = {
    title: "This service needs a key",
    action: "Continue",
    cancellable: false,
    content: field(
      "Key",
      h("input", input),
      "Its NEARWISE_API_KEY, or its NEARWISE_READ_KEY to look only. Whoever runs it has them.",
    ),
    async submit(values) {
      const key = values.get("key").trim();
      const response = await fetch("v1/access", { headers: authorization(key) });
      if (response.status === 401) throw new Error("That key is wrong. Check it, and try again.");
      sessionStorage.setItem(ITEM, key);
      return true;
    },
  };
  // Escape closes any dialog, but nothing can be shown without the key.
  while (!(await dialog(form)));
}
