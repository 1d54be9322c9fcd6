// The connection to the daemon, and the page's copy of what the daemon has decided.

// The daemon sends two frames a second, so this much silence is a frozen daemon or a dead network.
const SILENCE_MS = 4000;
const RETRY_MS = 1500;
const TICK_MS = 250;
// The daemon itself gives up on a command after 10 s.
const ANSWER_MS = 12_000;
// A night's account may wait behind a report, on a small machine.
const READ_MS = 30_000;

// Built without the page's own address, since fetch refuses one that holds a password.
const api = (path) => new URL(`api/${path}`, location.origin + location.pathname);

export const nightPath = (id) => `nights/${id.split("/").map(encodeURIComponent).join("/")}`;

export const fileUrl = (night, name) => inOwnZone(`${nightPath(night)}/${name}`);

export const trendUrl = (bed) => inOwnZone(`beds/${encodeURIComponent(bed)}/nights.html`);

function inOwnZone(path) {
  const url = api(path);
  url.searchParams.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
  return url;
}

export class Link {
  beds = new Map();
  needs = [];
  signals = [];
  census = null;
  terms = null;
  mayCommand = false;
  // connecting, live or lost; then, for good, signed-out or leaving.
  state = "connecting";
  // Counts the times that it has gone live: whatever was fetched before may have changed since.
  sessions = 0;
  heardAt = null;
  onReport = () => {};
  #query = null;
  #stream = null;
  #activeMs = 0;
  #skewS = 0;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    // Time is read from the clock, because timers stand still while a device sleeps.
    setInterval(() => this.#tick(), TICK_MS);
    const restart = () => {
      if (this.state === "live") this.state = "connecting";
      this.#open();
      onChange();
    };
    document.addEventListener("visibilitychange", restart);
    document.addEventListener("resume", restart);
  }

  // The daemon's clock, since a phone's may be wrong.
  get now() {
    return Date.now() / 1000 + this.#skewS;
  }

  watch(bed, filters) {
    const query = bed ? `?${new URLSearchParams({ bed, filters })}` : "";
    if (this.#stream && query === this.#query) return;
    this.#query = query;
    this.signals = [];
    this.#open();
  }

  // `get` and `post` resolve to `body`, or else to `problem`. Both have a timeout.
  get(path) {
    return this.#exchange(path, {}, READ_MS, "the daemon does not answer");
  }

  post(path, value) {
    const headers = { "Content-Type": "application/json" };
    const options = { method: "POST", headers, body: JSON.stringify(value) };
    return this.#exchange(path, options, ANSWER_MS, "no answer came, so it may not have been done");
  }

  async #exchange(path, options, waitMs, unanswered) {
    try {
      const signal = AbortSignal.timeout(waitMs);
      const response = await this.#request(path, { ...options, signal });
      const body = await response.json();
      return response.ok ? { body } : { problem: body.error, absent: response.status === 404 };
    } catch {
      return { problem: unanswered };
    }
  }

  // The header asks the daemon not to bring up the browser's password prompt.
  async #request(path, { headers, ...options } = {}) {
    const response = await fetch(api(path), {
      headers: { "X-Requested-With": "hypnod", ...headers },
      ...options,
    });
    if (response.status === 401) this.#finish("signed-out");
    return response;
  }

  get #finished() {
    return this.state === "signed-out" || this.state === "leaving";
  }

  // A browser allows six connections to a host, so a hidden tab gives up its own.
  get #wanted() {
    return !this.#finished && (!document.hidden || this.terms?.ends_on_report);
  }

  #tick() {
    const idleMs = Math.abs(Date.now() - this.#activeMs);
    if (this.#stream && idleMs > SILENCE_MS) this.#lose();
    else if (!this.#stream && idleMs > RETRY_MS) this.#open();
  }

  async #open() {
    this.#close();
    if (!this.#wanted) return;
    const stream = (this.#stream = new AbortController());
    let delivered = false;
    for await (const frame of this.#frames(`stream${this.#query ?? ""}`, stream.signal)) {
      // A frame that was buffered while the page slept is out of date. The clock is read only
      // once, because the page can fall asleep between any two statements.
      const heardMs = Date.now();
      if (stream !== this.#stream || heardMs - this.#activeMs > SILENCE_MS) break;
      delivered = true;
      this.#take(frame, heardMs);
    }
    if (stream !== this.#stream) return;
    if (!delivered) return this.#lose();
    // The answer to a new request tells a daemon that has gone from a password that has changed.
    this.state = "connecting";
    this.#open();
    this.#onChange();
  }

  async *#frames(path, signal) {
    try {
      const response = await this.#request(path, { signal });
      if (!response.ok) return;
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", part; !(part = await reader.read()).done; ) {
        const events = (rest + part.value).split("\n\n");
        rest = events.pop();
        for (const event of events) yield JSON.parse(event.slice("data: ".length));
      }
    } catch {
      // A broken connection ends the frames, as a closed one does.
    }
  }

  #take(frame, heardMs) {
    if (frame.report) {
      this.#finish("leaving");
      return this.onReport(frame.report);
    }
    this.#activeMs = heardMs;
    this.#skewS = frame.now - heardMs / 1000;
    if (frame.names) this.beds = new Map(frame.names.map((name) => [name, this.beds.get(name)]));
    for (const bed of frame.beds) this.beds.set(bed.name, bed);
    if (this.state !== "live") this.sessions++;
    this.terms = frame.terms ?? this.terms;
    this.needs = frame.needs;
    this.census = frame.census;
    this.signals = frame.signals ?? [];
    this.mayCommand = frame.may_command;
    this.state = "live";
    this.heardAt = frame.now;
    this.#onChange();
  }

  #close() {
    this.#stream?.abort();
    this.#stream = null;
    this.#activeMs = Date.now();
  }

  #lose() {
    this.#close();
    this.state = "lost";
    this.#onChange();
  }

  #finish(state) {
    this.#close();
    this.state = state;
    this.beds = new Map();
    this.signals = [];
    this.#onChange();
  }
}
