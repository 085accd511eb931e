// Keeping a page up to date.

import { address, request } from "./api.js";
import { region } from "./dom.js";
import { stamp } from "./time.js";

const POLL_MS = 5000;
const LEAST_REST_MS = 1000;
const REST_FACTOR = 3; // Times the length of a refresh, so that a slow service is asked less.
const RECONNECT_MS = 2000;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Run `refresh` now and every few seconds, one at a time, until `signal` aborts.
 *
 * `now()` is for a user's action, and `soon()` for news, which may come in floods.
 * `problem` is an element that says why the last refresh failed.
 */
export function live(signal, refresh) {
  const problem = region({ class: "notice error", role: "alert" });
  const asked = { now: deferred(), soon: deferred() };
  const now = () => asked.now.resolve();
  let refreshed;

  async function run() {
    await null; // The caller finishes building its page first.
    while (!signal.aborted) {
      Object.assign(asked, { now: deferred(), soon: deferred() });
      const started = performance.now();
      try {
        await refresh();
        refreshed = Date.now();
        problem.show();
      } catch (error) {
        if (error.status === undefined) console.error(error); // The page is at fault.
        const age = refreshed && ` What is shown dates from ${stamp(refreshed)}.`;
        problem.show(error.message, age, " This page keeps trying.");
      }
      const rest = sleep(Math.max(LEAST_REST_MS, REST_FACTOR * (performance.now() - started)));
      const news = Promise.all([asked.soon.promise, rest]);
      await Promise.race([asked.now.promise, news, sleep(POLL_MS)]);
    }
  }

  addEventListener("datachange", now, { signal });
  // A browser slows a hidden tab's timers to one a minute.
  document.addEventListener("visibilitychange", () => document.hidden || now(), { signal });
  run();
  return { problem: problem.element, now, soon: () => asked.soon.resolve() };
}

function deferred() {
  let resolve;
  const promise = new Promise((settle) => (resolve = settle));
  return { promise, resolve };
}

/**
 * Call `onEvent` with the kind of each event in a stream of server-sent events, until `signal` aborts.
 *
 * EventSource cannot send the key, hence fetch. A hidden tab lets go of its stream, since a browser
 * opens only six connections to one server.
 */
export async function listen(path, signal, onEvent) {
  let connection;
  const hangUp = () => connection.abort();
  signal.addEventListener("abort", hangUp);
  document.addEventListener("visibilitychange", hangUp, { signal });
  while (!signal.aborted) {
    connection = new AbortController();
    try {
      if (!document.hidden) await read(path, connection.signal, onEvent);
    } catch {
      // The page's own refresh meets the same failure, and reports it.
    }
    await sleep(RECONNECT_MS);
  }
}

async function read(path, signal, onEvent) {
  const stream = await request(address(path), { signal, read: (response) => response.body });
  const reader = stream.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("event:")) onEvent(line.slice(6).trim());
  }
}
