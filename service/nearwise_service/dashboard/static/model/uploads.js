// Taking a model's last upload back.

import { get, send } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";

/** A model that the upload made goes too. */
export async function undoUpload(name, token) {
  const { undo } = await get(["models", name]);
  await send("POST", ["models", name, "undo"], { undo: token });
  if (undo.created) {
    await send("DELETE", ["models", name]);
    location.hash = "#/";
  }
  dispatchEvent(new Event("datachange"));
}

/** Say what undoing an upload would do, and do it if the user agrees. */
export function confirmUndo(name, { token, source, added, replaced, pushed_out, created }) {
  const effects = [
    `This removes ${plural(added, "row")}.`,
    replaced > 0 && `It puts back the earlier content of ${plural(replaced, "row")}.`,
    pushed_out > 0 && `It brings back ${plural(pushed_out, "row")} that the upload pushed out.`,
    created ? "The model, which the upload made, is deleted." : "The metric goes back too.",
  ];
  return dialog({
    title: `Undo the upload of ${source ?? "the last rows"}?`,
    content: h("p", {}, effects.filter(Boolean).join(" ")),
    action: "Undo",
    submit: () => undoUpload(name, token),
  });
}
