// One bed in a few words: the parts that its line on the ward and its own screen share.

import { html, unseen } from "./dom.js";
import { duration, since } from "./words.js";

const UNKNOWN = { kind: "unknown", title: "Unknown", detail: "", label: null, caveat: "" };
const CODES = { light: "N1–2", NREM: "N1–3", sleep: "zZ", unsure: "?" };

export const VITALS = [
  { key: "heart_rate_bpm", name: "Heart", unit: "/min" },
  { key: "breath_rate_per_min", name: "Breathing", unit: "/min" },
  { key: "spo2_percent", name: "SpO₂", unit: "%" },
];

// While the daemon is not connected, a bed's current state is shown as unknown.
export function present(bed, link) {
  if (link.state === "live") return bed;
  return { ...bed, state: UNKNOWN, vitals: null, paused_since: null, needs: [], sensors: [] };
}

export const title = ({ state }, link) =>
  state.since ? `${state.title} ${since(state.since, link.now)}` : state.title;

export const age = (bed, link) => (bed.age_from ? `${duration(link.now - bed.age_from)} ago` : "");

export function pause({ paused_since: startS, needs }, link) {
  if (!startS) return null;
  const spanS = Math.max(0, Math.round(link.now - startS));
  return `${needs[0].text} ${spanS < 120 ? `${spanS} s` : duration(spanS)}`;
}

export function badge({ state: { label, firm } }) {
  const classes = ["code", label ?? "none", label && !firm && "doubtful"].filter(Boolean).join(" ");
  return html("b", { class: classes }, CODES[label] ?? label ?? "–");
}

const lowOxygen = (bed) => bed.needs.some(({ kind }) => kind === "low_spo2");

export function vitals(bed, named) {
  const cells = VITALS.map(({ key, name, unit }) => {
    const value = bed.vitals?.[key] ?? null;
    const word = (text) => (named ? html("small", {}, text) : unseen(text));
    const low = key === "spo2_percent" && value !== null && lowOxygen(bed);
    const digits = value === null ? "–" : `${Math.round(value)}`;
    const number = html("b", { class: low ? "low" : "" }, low && "↓", digits);
    return html("span", {}, word(`${name} `), number, value !== null && word(` ${unit} `));
  });
  return html("span", { class: "vitals" }, ...cells);
}
