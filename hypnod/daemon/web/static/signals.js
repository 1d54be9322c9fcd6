// Each sensor's state and its last seconds of signal, so that staff can check a lead at hook-up.

import { byId, html, svg } from "./dom.js";
import { duration } from "./words.js";

const FRAME = { viewBox: "0 0 1000 100", preserveAspectRatio: "none" };

// At a fixed scale, a trace's height holds this many scale bars.
const BARS = 8 / 3;

// The viewer's choices are kept in the browser, for every bed.
for (const field of byId("trace-choices").querySelectorAll("select")) {
  const key = `hypnod-${field.id}`;
  const kept = [...field.options].find(({ value }) => value === localStorage.getItem(key));
  if (kept) kept.selected = true;
  field.addEventListener("change", () => localStorage.setItem(key, field.value));
}

export const traceChoices = () => ({
  filters: byId("filters").value,
  fixed: byId("scale").value === "fixed",
});

function chip({ name, state, text }) {
  if (state === "ok") return html("span", { class: "chip" }, `✓ ${name}`);
  if (state === "checking") return html("span", { class: "chip" }, `${name}: ${text}…`);
  return html("span", { class: "chip bad" }, `✕ ${name}: ${text}`);
}

export function signalRow(sensor, signal, link) {
  const silent = sensor.state === "missing" || sensor.state === "refused";
  const { path, note, bar } = !signal ? {} : signal.rate_hz ? waveform(signal) : beats(signal);
  const kind = link.terms.kinds[sensor.kind] ?? sensor.kind;
  const quietS = signal ? link.now - signal.heard_at : 0;
  const facts = [
    kind && !sensor.name.toLowerCase().includes(kind.toLowerCase()) && kind,
    ...(silent && quietS > 2 ? [`nothing for ${duration(quietS)}`] : [note]),
    signal && !silent && `${signal.span_s} s`,
  ];
  return html(
    "figure",
    { class: silent ? "signal quiet" : "signal" },
    html("figcaption", {}, chip(sensor), html("span", {}, facts.filter(Boolean).join(" · "))),
    sensor.note && html("small", { class: "note" }, sensor.note),
    svg(
      "svg",
      { role: "img", "aria-label": `${sensor.name} trace`, ...FRAME },
      svg("path", { class: "line", d: path ?? "" }),
      bar && svg("path", { class: "bar", d: bar }),
    ),
  );
}

function waveform({ low, high, scale, unit, bar, range, negative_up: negativeUp }) {
  const values = [...low, ...high].filter((value) => value !== null);
  if (values.length === 0) return { path: "", note: "no samples" };
  const [least, most] = [Math.min(...values), Math.max(...values)];
  // A signal without a unit has no fixed scale.
  const fixed = traceChoices().fixed && (bar || range);
  let [middle, height] = [(least + most) / 2, scale || 1];
  if (fixed && range) [middle, height] = [(range[0] + range[1]) / 2, range[1] - range[0]];
  else if (fixed) [middle, height] = [values.sort((a, b) => a - b)[values.length >> 1], BARS * bar];
  const upwards = negativeUp ? -92 : 92;
  const y = (value) => (50 - (upwards * (value - middle)) / height).toFixed(1);
  const path = low.map((value, column) => {
    if (value === null) return "";
    const before = low[column - 1] ?? null;
    // Each column is drawn in the direction of the slope, or a smooth wave would look jagged.
    const [from, to] =
      before !== null && value < before ? [high[column], value] : [value, high[column]];
    return `${before === null ? "M" : "L"}${(1000 * column) / low.length} ${y(from)}V${y(to)}`;
  });
  const size =
    unit === "%"
      ? `${Math.round(least)} to ${Math.round(most)}%`
      : unit && `${+(most - least).toPrecision(2)} ${unit} p–p`;
  if (!(fixed && bar)) return { path: path.join(""), note: size };
  const barPath = `M4 ${y(middle - bar / 2)}V${y(middle + bar / 2)}`;
  return { path: path.join(""), note: `bar ${bar} ${unit} · ${size}`, bar: barPath };
}

function beats({ beats_s: times, span_s: spanS }) {
  const path = times.map((time) => `M${(995 * time) / spanS} 80V20`).join("");
  const rate = (60 * (times.length - 1)) / (times.at(-1) - times[0]);
  return {
    path: `M0 80H1000${path}`,
    note: times.length > 1 && `${Math.round(rate)} beats a minute`,
  };
}
