// The screen's requests, and the few pages of signal that it keeps at hand.

const NIGHT = new URLSearchParams(location.search).get("night") ?? "";
export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const PAGES_KEPT = 8;
const PATIENCE_MS = 60_000;
const pages = new Map();

async function request(name, query = {}, options = {}) {
  const address = `api/${name}?${new URLSearchParams({ night: NIGHT, zone: ZONE, ...query })}`;
  const headers = { "X-Requested-With": "review", "Content-Type": "application/json" };
  let response;
  try {
    response = await fetch(address, { headers, signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  } catch {
    throw new Error("hypnod does not answer. Is it still running?");
  }
  if (response.ok) return response;
  if (response.status === 401) throw new Error("you are signed out: open hypnod's link again");
  const refusal = await response.json().catch(() => ({ error: response.statusText }));
  throw new Error(refusal.error);
}

export const read = async (name) => (await request(name)).json();

export async function send(answer) {
  return (await request("answers", {}, { method: "POST", body: JSON.stringify(answer) })).json();
}

export async function readSpectrogram() {
  return new Uint8Array(await (await request("spectrogram")).arrayBuffer());
}

// The reply holds each lane's number of points, and then the points, all as 32-bit floats.
async function fetchPage(query, lanes) {
  const numbers = new Float32Array(await (await request("page", query)).arrayBuffer());
  let end = lanes;
  return Array.from(numbers.subarray(0, lanes), (count) => numbers.subarray(end, (end += count)));
}

export function readPage(query, lanes) {
  const key = JSON.stringify(query);
  const page = pages.get(key) ?? fetchPage(query, lanes);
  page.catch(() => pages.delete(key));
  pages.delete(key);
  pages.set(key, page);
  if (pages.size > PAGES_KEPT) pages.delete(pages.keys().next().value);
  return page;
}
