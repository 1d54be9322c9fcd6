// Moving about a night by pointer, keys or buttons, with a readout of the epoch under the cursor.

import { LEFT, RIGHT, drawNight, viewsOfNote } from "./chart.js";
import { byId, html, setChildren } from "./dom.js";
import { VITALS } from "./summary.js";
import { EPOCH_S, exactClock, labelOf, percent, without } from "./words.js";

const FEWEST_EPOCHS = 20;
const ZOOM = 3;
const KEYS = {
  ArrowLeft: "earlier",
  ArrowRight: "later",
  PageDown: "far earlier",
  PageUp: "far later",
  Home: "start",
  End: "end",
  ArrowUp: "in",
  "+": "in",
  "=": "in",
  ArrowDown: "out",
  "-": "out",
  Escape: "whole",
};

export class Explorer {
  #night = null;
  // A null cursor follows the newest epoch, and a null span shows the whole night.
  #cursor = null;
  #span = null;
  #first = 0;
  // True once an epoch has been selected. Hovering over the chart then no longer moves the cursor.
  #held = false;
  #drawn = null;
  #putCursor = () => {};
  #slider = byId("hypnogram-slider");

  constructor() {
    const slider = this.#slider;
    slider.onpointerdown = (event) => {
      this.#held = true;
      this.#point(event);
    };
    slider.onpointermove = (event) => (event.buttons || !this.#held) && this.#point(event);
    slider.onpointerleave = () => this.#night && !this.#held && this.#goTo(Infinity);
    slider.onkeydown = (event) => {
      if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      this.#move(KEYS[event.key]);
    };
    for (const button of byId("steps").children)
      button.onclick = () => this.#move(button.dataset.move);
  }

  // `night` has `id`, `version`, `epochs`, `startS`, `marks` and `terms`.
  show(night) {
    if (night?.id !== this.#night?.id)
      [this.#cursor, this.#span, this.#first, this.#held] = [null, null, 0, false];
    this.#night = night;
    if (night) return this.#draw();
    this.#drawn = null;
    byId("chart").replaceChildren();
    byId("readout").replaceChildren();
  }

  get #last() {
    return this.#night.epochs.length - 1;
  }

  get #whole() {
    return Math.max(FEWEST_EPOCHS, this.#last + 1);
  }

  #point({ clientX }) {
    const { left, width } = byId("chart").getBoundingClientRect();
    const share = (clientX - left - LEFT) / (width - LEFT - RIGHT);
    this.#goTo(this.#first + Math.floor(share * (this.#span ?? this.#whole)));
  }

  #move(how) {
    this.#held = how !== "whole";
    const [at, span] = [this.#cursor ?? this.#last, this.#span ?? this.#whole];
    const far = Math.ceil(span / 4);
    const steps = { earlier: -1, later: 1, "far earlier": -far, "far later": far };
    if (how in steps) return this.#goTo(at + steps[how]);
    if (how === "start") return this.#goTo(0);
    if (how === "end") return this.#goTo(Infinity);
    const wanted = Math.round({ in: span / ZOOM, out: span * ZOOM, whole: Infinity }[how]);
    this.#span = wanted * 1.2 >= this.#whole ? null : Math.max(FEWEST_EPOCHS, wanted);
    this.#first = at - Math.floor((this.#span ?? 0) / 2);
    this.#draw();
  }

  #goTo(epoch) {
    this.#cursor = epoch >= this.#last ? null : Math.max(0, epoch);
    this.#draw();
  }

  #draw() {
    const night = this.#night;
    const [at, span] = [this.#cursor ?? this.#last, this.#span ?? this.#whole];
    const withCursor = Math.min(Math.max(this.#first, at - span + 1), at);
    const first = (this.#first = Math.max(0, Math.min(withCursor, this.#whole - span)));
    const look = `${night.id} ${night.version} ${first} ${span} ${byId("chart").clientWidth}`;
    if (look !== this.#drawn) this.#putCursor = drawNight(byId("chart"), { ...night, first, span });
    this.#drawn = look;
    this.#putCursor(at);
    const [headline, ...facts] = describe(night, at);
    setChildren(byId("readout"), [
      html("b", {}, headline),
      ...facts.map((fact) => html("small", {}, ` ${fact}`)),
    ]);
    this.#slider.setAttribute("aria-valuemax", this.#last);
    this.#slider.setAttribute("aria-valuenow", at);
    this.#slider.setAttribute("aria-valuetext", [headline, ...facts].filter(Boolean).join(". "));
  }
}

function describe({ epochs, startS, terms }, epoch) {
  const time = exactClock(startS + epoch * EPOCH_S);
  const message = epochs[epoch];
  if (!message) return [`${time} No result`, "", ""];
  const label = labelOf(message);
  const words = label ? (terms.labels[label]?.words ?? label) : "No stage";
  const odds = Object.entries(message.probabilities ?? {});
  const facts = [
    ...viewsOfNote(epochs, terms)
      .filter((view) => message.views[view] !== "observed")
      .map((view) => without(view, terms)),
    message.checked_by && `Checked by ${message.checked_by}`,
    label && !message.reliable && "Unreliable",
    ...VITALS.map(({ key, name, unit }) => {
      const value = message.vitals?.[key] ?? null;
      return value !== null && `${name} ${Math.round(value)}${unit}`;
    }),
  ];
  return [
    `${time} ${words}`,
    odds.map(([stage, share]) => `${stage} ${percent(share)}`).join(" · "),
    facts.filter(Boolean).join(" · "),
  ];
}
