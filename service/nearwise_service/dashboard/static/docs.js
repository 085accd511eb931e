// Swagger UI over the service's OpenAPI document, sharing the dashboard's key.

import { request } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { storedKey } from "./lib/key.js";

const main = document.querySelector("main");

try {
  const spec = await request("openapi.json");
  const ui = SwaggerUIBundle({
    spec: { ...spec, servers: [{ url: new URL(".", location).href.replace(/\/$/, "") }] },
    domNode: main,
    deepLinking: true,
    validatorUrl: null,
    onComplete: () => storedKey() && ui.preauthorizeApiKey("key", storedKey()),
  });
} catch (error) {
  main.replaceChildren(h("p", { class: "notice error", role: "alert" }, error.message));
}
