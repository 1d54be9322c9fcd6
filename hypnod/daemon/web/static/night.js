// What the page reads from the store: a bed's list of nights, and one night's results.

import { nightPath } from "./link.js";

const RETRY_MS = 2000;
// Another program may mark or delete a night without the daemon knowing.
const RELIST_MS = 4000;

// The version changes on reconnection and when the bed reports a change. Data are then read again.
const versionOf = (bed, link) => `${link.sessions} ${bed.changes}`;

export class NightList {
  // This is null until the list has been read.
  nights = null;
  problem = null;
  #version = null;
  #readMs = 0;
  #busy = false;

  constructor(bedName, link, onChange) {
    Object.assign(this, { bedName, link, onChange });
  }

  forget() {
    this.#version = null;
  }

  async follow(bed) {
    const version = `${versionOf(bed, this.link)} ${bed.status.night} ${bed.latest?.night}`;
    if (this.#busy || (version === this.#version && Date.now() - this.#readMs < RELIST_MS)) return;
    this.#busy = true;
    const { body, problem } = await this.link.get(`beds/${encodeURIComponent(bed.name)}/nights`);
    Object.assign(this, { nights: body ?? this.nights, problem });
    [this.#version, this.#readMs, this.#busy] = [version, Date.now(), false];
    this.onChange();
  }
}

// An ended night, as its report has it.
export class EndedNight {
  problem = null;
  loaded = false;
  changes = 0;
  epochs = [];
  account = null;
  #version = null;
  #notBeforeMs = 0;

  constructor(id, link, onChange) {
    Object.assign(this, { id, link, onChange });
  }

  // Its figures depend on its marks, which are in `listed`.
  async follow(bed, listed) {
    const version = `${versionOf(bed, this.link)} ${JSON.stringify(listed)}`;
    if (version === this.#version || Date.now() < this.#notBeforeMs || !listed.epochs) return;
    this.#notBeforeMs = Infinity;
    const { body, problem } = await this.link.get(`${nightPath(this.id)}/account`);
    if (body) {
      Object.assign(this, { account: body, epochs: [], loaded: true });
      for (const epoch of body.epochs) this.epochs[epoch.epoch] = epoch;
      this.#version = version;
    }
    this.problem = problem;
    this.#notBeforeMs = Date.now() + RETRY_MS;
    this.changes++;
    this.onChange();
  }
}

// The open night, as it has been published.
export class OpenNight {
  problem = null;
  loaded = false;
  // This counter rises whenever the results change.
  changes = 0;
  #epochs = [];
  #next = 0;
  #version = null;
  #notBeforeMs = 0;

  constructor(id, link, onChange) {
    Object.assign(this, { id, link, onChange });
  }

  // The results by epoch number, with holes where there is none. An epoch that has not been fetched
  // yet would look like such a hole, so the array ends before the first of those.
  get epochs() {
    return this.problem ? this.#epochs : this.#epochs.slice(0, this.#next);
  }

  follow(bed) {
    const pushed = bed.latest?.night === this.id ? bed.latest : null;
    if (pushed && this.#epochs[pushed.epoch] !== pushed) {
      this.#epochs[pushed.epoch] = pushed;
      this.changes++;
    }
    while (this.#epochs[this.#next]) this.#next++;
    // A frame holds only the newest result, so a burst of them leaves a hole to fill.
    const version = versionOf(bed, this.link);
    const wanted = version !== this.#version || this.#next < this.#epochs.length;
    if (wanted && Date.now() >= this.#notBeforeMs) this.#fetch(version);
  }

  async #fetch(version) {
    this.#notBeforeMs = Infinity;
    const again = this.loaded && version !== this.#version;
    const [from, known] = [version === this.#version ? this.#next : 0, this.#epochs.length];
    const { body, problem, absent } = await this.link.get(`${nightPath(this.id)}?from=${from}`);
    if (body) {
      for (const message of body) this.#epochs[message.epoch] = message;
      this.#next = Math.max(known, (body.at(-1)?.epoch ?? -1) + 1);
      this.#version = version;
    }
    this.loaded ||= Boolean(body);
    this.problem = absent ? null : problem;
    this.#notBeforeMs = problem || again ? Date.now() + RETRY_MS : 0;
    this.changes++;
    this.onChange();
  }
}
