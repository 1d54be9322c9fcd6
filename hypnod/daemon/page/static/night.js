// One night's results: read from the store once, then extended by what the daemon pushes.

import { api } from "./link.js";

const PAUSE_MS = 1000;

export class Night {
  // By epoch number, with holes where there is no result.
  epochs = [];
  revision = 0;
  problem = null;
  loaded = false;
  #next = 0;
  #busy = false;
  #onChange;

  constructor(id, onChange) {
    this.id = id;
    this.#onChange = onChange;
  }

  follow(latest) {
    const pushed = latest?.night === this.id ? latest : null;
    if (pushed && !this.epochs[pushed.epoch]) this.#add(pushed);
    while (this.epochs[this.#next]) this.#next++;
    // A frame holds only the newest result, so a burst of them leaves a hole to fill.
    if (!this.#busy && (!this.loaded || this.#next < this.epochs.length)) this.#fetch();
  }

  #add(message) {
    this.epochs[message.epoch] = message;
    this.revision++;
  }

  async #fetch() {
    this.#busy = true;
    const known = this.epochs.length;
    try {
      const response = await fetch(api(`nights/${encodeURIComponent(this.id)}?from=${this.#next}`));
      const body = await response.json();
      if (response.ok) {
        for (const message of body) this.#add(message);
        this.#next = Math.max(known, (body.at(-1)?.epoch ?? -1) + 1);
      }
      this.loaded = response.ok || response.status === 404;
      this.problem = body.error ?? null;
    } catch {
      this.problem = "the daemon does not answer";
    }
    setTimeout(() => (this.#busy = false), PAUSE_MS);
    this.#onChange();
  }
}
