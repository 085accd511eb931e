// The entry point: shows the page that the address names.

import { alarmsPage } from "./alarms.js";
import { fleetPage } from "./fleet/page.js";
import { get } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { forgetKey, storedKey } from "./lib/key.js";
import { empty } from "./lib/widgets.js";
import { modelPage } from "./model/page.js";
import { monitorPage } from "./monitor/page.js";
import { overviewPage } from "./overview.js";
import { receiverWarnings } from "./receivers.js";
import { acceptDrops, chooseFile } from "./upload.js";

const PAGES = { models: modelPage, monitors: monitorPage, fleets: fleetPage };
const ADDRESS = /^#\/(models|monitors|fleets)\/(\w[\w.-]*)(\?.*)?$/;

const main = document.querySelector("main");
const forget = document.querySelector("#forget");
let visit = new AbortController();

function place() {
  const [, kind, name, query] = location.hash.match(ADDRESS) ?? [];
  return { kind, name, query: new URLSearchParams(query) };
}

function show() {
  visit.abort();
  visit = new AbortController();
  const { kind, name, query } = place();
  document.title = name ? `${name} · nearwise` : "nearwise";
  if (kind) {
    main.replaceChildren(PAGES[kind](name, visit.signal, query));
  } else if (location.hash === "#/alarms") {
    main.replaceChildren(alarmsPage(visit.signal));
  } else if (location.hash.length <= 2) {
    main.replaceChildren(overviewPage(visit.signal));
  } else {
    const home = h("a", { href: "#/" }, "See all models and monitors.");
    main.replaceChildren(empty("There is no such page", home));
  }
}

async function showAccess() {
  // If the service is away, the page says so, and the service still refuses what it must.
  const access = await get(["access"]).catch(() => ({ write: true }));
  document.body.classList.toggle("read-only", !access.write);
  forget.hidden = !storedKey();
}

addEventListener("hashchange", () => {
  show();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("keychange", showAccess);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);
document.querySelector("#upload").addEventListener("click", () => chooseFile(place()));
forget.addEventListener("click", () => {
  forgetKey();
  location.reload();
});
acceptDrops(place);
await showAccess();
main.before(receiverWarnings());
show();
