// Calls to the service. Addresses are relative, so a proxy may serve it under any prefix.

import { askForKey, storedKey } from "./key.js";
import { restamped } from "./time.js";

const PATIENCE_MS = 30_000;
const GATEWAY_STATUSES = [502, 503, 504];
const RETRY_MS = 600_000;
const FIELD = /^Field '([\w.]+)': (.*)/s;
const ADVICE_FOR_PROGRAMS = / (GET|PUT|POST|PATCH|DELETE) [^.]*\.$/;
const UNREACHABLE = "The service does not answer. Check that it is running, and the network.";

let unanswered = null;

/**
 * A refusal, with the service's own explanation. Its status is 0 when nothing answered.
 * If it is about one `field` of the request, `complaint` is the explanation without that name.
 */
export class ApiError extends Error {
  constructor(status, detail) {
    const message = restamped(detail).replace(ADVICE_FOR_PROGRAMS, "");
    const [, field, complaint] = message.match(FIELD) ?? [];
    super(field ? `The ${field.split(".").at(-1).replaceAll("_", " ")}: ${complaint}` : message);
    Object.assign(this, { status, field, complaint });
  }
}

/** The address of a path under /v1/. An array in the query repeats its name. */
export function address(path, query = {}) {
  const dots = path.find((part) => part === "." || part === "..");
  if (dots) throw new ApiError(400, `A browser cannot address “${dots}”. Use the API directly.`);
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((item) => [name, item]),
  );
  const search = pairs.length ? `?${new URLSearchParams(pairs)}` : "";
  return `v1/${path.map(encodeURIComponent).join("/")}${search}`;
}

/**
 * Fetch an answer's body. Asks for the key when the service wants one, and throws on a refusal.
 * `read(response)` reads a body that is not JSON.
 * `patience` limits each attempt, in milliseconds, and so leaves out the time spent typing a key.
 */
export async function request(url, options) {
  for (;;) {
    const key = storedKey();
    const { ok, status, body } = await attempt(url, key, options);
    if (ok) return body;
    if (status !== 401) {
      const other = `The service answered ${status}. Try again, or see its log.`;
      const fallback = GATEWAY_STATUSES.includes(status) ? UNREACHABLE : other;
      throw new ApiError(status, body.detail ?? fallback);
    }
    if (key === storedKey()) await askForKey(accepts);
  }
}

/** The body is read here, since a connection can also be lost after the headers have come. */
async function attempt(url, key, { patience, read = readJson, ...options } = {}) {
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const signal = patience && AbortSignal.timeout(patience);
  try {
    const response = await fetch(url, { cache: "no-store", signal, ...options, headers });
    const { ok, status } = response;
    const body = await (ok ? read(response) : response.json().catch(() => ({})));
    return { ok, status, body };
  } catch {
    throw new ApiError(0, UNREACHABLE);
  }
}

const readJson = (response) => (response.status === 204 ? {} : response.json());

async function accepts(key) {
  const printable = /^[ -~]+$/.test(key);
  const options = { patience: PATIENCE_MS };
  return printable && (await attempt(address(["access"]), key, options)).status !== 401;
}

export async function get(path, query) {
  return request(address(path, query), { patience: PATIENCE_MS });
}

/** A query that has a body, and so is a POST. */
export const ask = (path, body) => send("POST", path, body, { patience: PATIENCE_MS });

export async function send(method, path, body, { query, patience, headers: more } = {}) {
  const headers = { "Content-Type": "application/json", ...more };
  const options = { method, headers, body: JSON.stringify(body), patience };
  return request(address(path, query), options);
}

/** A change that is made once, even if its answer is lost and the user then asks for it again. */
export async function change(method, path, body) {
  const wish = JSON.stringify([method, path, body]);
  const isRetry = unanswered?.wish === wish && Date.now() - unanswered.time < RETRY_MS;
  const key = isRetry ? unanswered.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  unanswered = null;
  try {
    return await send(method, path, body, { headers: { "Idempotency-Key": key } });
  } catch (error) {
    const isRefused = error.status >= 400 && error.status < 500;
    if (!isRefused) unanswered = { wish, key, time: Date.now() };
    throw error;
  }
}
