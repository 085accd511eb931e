// What this browser knows of a model's last upload, and taking that upload back.

import { send } from "../lib/api.js";

const item = (name) => `nearwise.upload.${name}`;
const recalled = (name) => JSON.parse(localStorage.getItem(item(name))) ?? {};

/** The service keeps neither the order of a file's columns, nor whether the file made the model. */
export function rememberUpload({ name, exists, columns }, token) {
  const upload = { token, created: !exists, columns: columns.map((column) => column.name) };
  localStorage.setItem(item(name), JSON.stringify(upload));
}

/** The columns of the last file, in its order, if they hold all of the model's features. */
export function fileColumns({ name, features }) {
  const { columns } = recalled(name);
  const present = new Set(columns);
  return features.every((feature) => present.has(feature)) ? columns : undefined;
}

/** A model that the upload made goes too, or it would keep that file's target and categories. */
export async function undoUpload(name, token) {
  const upload = recalled(name);
  await send("POST", ["models", name, "undo"], { undo: token });
  localStorage.removeItem(item(name));
  if (upload.token === token && upload.created) {
    await send("DELETE", ["models", name]);
    location.hash = "#/";
  }
  dispatchEvent(new Event("datachange"));
}
