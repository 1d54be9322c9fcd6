// What the two canvases share. Their plots have the same margins, so that they line up.

export const EPOCH_S = 30;
export const LEFT = 128;
export const RIGHT = 64;
export const INK = "#1c1f24";
export const FAINT = "#5d636d";
export const CHECKED = "#17692f";
export const CURSOR = "#1d5fb0";

export const EVENTS = {
  breathing_pause: { name: "Pause", colour: "#c2311f" },
  hypopnoea: { name: "Hypopnoea", colour: "#9a5b00" },
  desaturation: { name: "Desaturation", colour: "#6a3fb0" },
};

export const styleOf = (event) => EVENTS[event.kind] ?? { name: "Event", colour: FAINT };

export const plotWidth = (canvas) => Math.max(canvas.clientWidth - LEFT - RIGHT, 100);

// A cleared context that takes CSS pixels.
export function blank(canvas, height) {
  canvas.style.height = `${height}px`;
  const size = [canvas.clientWidth, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const pen = canvas.getContext("2d", { alpha: false });
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  box(pen, "#fff", 0, 0, canvas.clientWidth, height);
  pen.textBaseline = "middle";
  return pen;
}

export function box(pen, colour, x, y, width, height) {
  pen.fillStyle = colour;
  pen.fillRect(x, y, width, height);
}

export function write(pen, text, x, y, { colour = FAINT, align = "left", font = "11px", most } = {}) {
  pen.font = `${font} system-ui, sans-serif`;
  pen.fillStyle = colour;
  pen.textAlign = align;
  pen.fillText(text, x, y, most);
}

// The time of day where the night has a clock, and otherwise the time since its start.
export function clock(night, time_s) {
  const epoch = Math.min(Math.floor(time_s / EPOCH_S), night.clock_s.length - 1);
  const seconds = (night.clock_s[epoch] + time_s - epoch * EPOCH_S) % (night.has_clock ? 86400 : Infinity);
  const parts = [seconds / 3600, (seconds / 60) % 60, seconds % 60];
  return parts.map((part) => String(Math.floor(part)).padStart(2, "0")).join(":");
}
