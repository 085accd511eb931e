// Calls to the service. Addresses are relative, so a proxy may serve it under any prefix.

import { askForKey, authorization } from "./key.js";

const UNREACHABLE = "The service does not answer. Check that it is running, and the network.";

/** A refusal, with the service's own explanation. Its status is 0 when nothing answered. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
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

/** Like `fetch`, but asks for the key when the service wants one, and throws on a refusal. */
export async function request(url, options = {}) {
  for (;;) {
    const sent = authorization();
    const headers = { ...options.headers, ...sent };
    const response = await fetch(url, { cache: "no-store", ...options, headers }).catch(() => {
      throw new ApiError(0, UNREACHABLE);
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const problem = await response.json().catch(() => ({}));
      const fallback = `The service answered ${response.status}. Try again, or see its log.`;
      throw new ApiError(response.status, problem.detail ?? fallback);
    }
    if (sent.Authorization === authorization().Authorization) await askForKey();
  }
}

const PATIENCE_MS = 60_000;

export async function get(path, query) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  return (await request(address(path, query), { signal })).json();
}

export async function send(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await request(address(path), { method, headers, body: JSON.stringify(body) });
  return response.status === 204 ? {} : response.json();
}
