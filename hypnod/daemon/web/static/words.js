// Formats stages and times for display. The texts for a bed's state come from the daemon.

export const EPOCH_S = 30;

// In a hypnogram's order, from the top.
export const STAGES = ["W", "R", "N1", "N2", "N3"];

// A night that was stored by hypnod 0.1.0 has stages but no labels.
export const labelOf = (message) => message.label ?? message.stage;

// The first and last of a hypnogram's rows that a label leaves open.
export function rowsOf(label, terms) {
  const rows = (terms.labels[label]?.stages ?? STAGES).map((stage) => STAGES.indexOf(stage));
  return [Math.min(...rows), Math.max(...rows)];
}

// Views other than the main one read "not used". Their sensor may well be working, and
// "No breathing" would be read as a statement about the sleeper.
export function without(view, terms) {
  const title = terms.kinds[view];
  if (view === terms.main_view) return `No ${title}`;
  return `${title[0].toUpperCase()}${title.slice(1)} not used`;
}

export const bedLink = (name, night) =>
  `#/${encodeURIComponent(name)}${night ? `/${encodeURIComponent(night)}` : ""}`;

export const percent = (share) => `${Math.round(share * 100)}%`;

export const seconds = (isoTime) => Date.parse(isoTime) / 1000;

export function duration(spanS) {
  const whole = Math.max(0, Math.floor(spanS));
  const minutes = Math.floor(whole / 60);
  if (minutes === 0) return `${whole} s`;
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return `${Math.floor(minutes / (24 * 60))} days`;
}

function formatter(options) {
  const format = new Intl.DateTimeFormat(undefined, { ...options, hourCycle: "h23" });
  return (unixS) => format.format(unixS * 1000);
}

export const clock = formatter({ hour: "2-digit", minute: "2-digit" });
export const exactClock = formatter({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
export const day = formatter({ weekday: "short", day: "numeric", month: "short" });

export const since = (unixS, now) =>
  `since ${now - unixS > 20 * 3600 ? `${day(unixS)}, ` : ""}${clock(unixS)}`;
