// Draws part of a night: the hypnogram, each stage's probability, and strips that mark the epochs
// that lacked a view or were unreliable.

import { svg } from "./dom.js";
import { EPOCH_S, STAGES, clock, labelOf, rowsOf, without } from "./words.js";

export const LEFT = 34;
export const RIGHT = 6;
const STEP = 22;
const LANE = 15;
const STRIP = 27;
const TOP = 26;
const AXIS = TOP + 4 * STEP + 10;
const LANES_TOP = AXIS + 42;
const STRIPS_TOP = LANES_TOP + 5 * LANE + 4;
const TICKS_MIN = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440];

// Draws `span` epochs from `first`. Returns a function that puts the cursor on an epoch.
export function drawNight(root, { epochs, first, span, startS, marks, terms }) {
  const perEpoch = (root.clientWidth - LEFT - RIGHT) / span;
  const x = (epoch) => +(LEFT + (epoch - first) * perEpoch).toFixed(2);
  const shown = epochs.slice(first, first + span).filter(Boolean);
  const plot = { shown, x, first, span, startS, terms };
  const wary = warnings(epochs, terms);
  const height = STRIPS_TOP + wary.length * STRIP + 2;
  const cursor = svg("rect", { class: "cursor", y: TOP - 8, height: height - TOP + 8 });
  root.setAttribute("height", height);
  root.replaceChildren(
    timeAxis(plot),
    hypnogram(plot),
    probabilities(plot),
    svg("g", { id: "strips" }, ...wary.flatMap((warning, row) => strip(plot, warning, row))),
    svg("g", { id: "marks" }, ...marks.flatMap((mark) => markLine(plot, mark))),
    cursor,
  );
  return (epoch) => {
    cursor.setAttribute("x", x(epoch));
    cursor.setAttribute("width", perEpoch);
  };
}

// The runs of consecutive epochs that pass the test.
function runs(messages, test) {
  const found = [];
  for (const message of messages.filter(test)) {
    if (found.at(-1)?.at(-1).epoch === message.epoch - 1) found.at(-1).push(message);
    else found.push([message]);
  }
  return found;
}

function boxes({ shown, x }, test, top, height, kind) {
  const box = (run) => {
    const [from, to] = [x(run[0].epoch), x(run.at(-1).epoch + 1)];
    // A single epoch must stay visible in a whole night on a phone.
    return `M${from} ${top}H${Math.max(to, from + 1)}v${height}H${from}z`;
  };
  return svg("path", { class: kind, d: runs(shown, test).map(box).join("") });
}

const rowName = (text, y) => svg("text", { class: "row", x: LEFT - 7, y: y + 4 }, text);
const caption = (text, y) => svg("text", { x: LEFT, y }, text);
const rule = ({ x, first, span }, y) =>
  svg("path", { class: "rule", d: `M${LEFT} ${y}H${x(first + span)}` });

function timeAxis({ x, first, span, startS }) {
  const axis = svg("g");
  const right = x(first + span);
  const room = (right - LEFT) / 60;
  const spanMin = (span * EPOCH_S) / 60;
  const days = 1440 * Math.ceil(spanMin / 1440 / room);
  const stepS = 60 * (TICKS_MIN.find((step) => spanMin / step <= room) ?? days);
  const fromS = startS + first * EPOCH_S;
  const zoneS = new Date(fromS * 1000).getTimezoneOffset() * 60;
  const firstS = Math.ceil((fromS - zoneS) / stepS) * stepS + zoneS;
  for (let timeS = firstS; timeS <= fromS + span * EPOCH_S; timeS += stepS) {
    const at = x((timeS - startS) / EPOCH_S);
    axis.append(
      svg("path", { class: "rule", d: `M${at} ${TOP}V${AXIS + 3}` }),
      svg("text", { class: "tick", x: Math.min(at, right - 12), y: AXIS + 15 }, clock(timeS)),
    );
  }
  return axis;
}

// A label that leaves several stages open is a block over all of their rows.
function hypnogram(plot) {
  const { shown, x, terms } = plot;
  const y = (row) => TOP + row * STEP;
  const group = svg("g", { id: "hypnogram" });
  STAGES.forEach((stage, row) => group.append(rowName(stage, y(row)), rule(plot, y(row))));
  const step = (message) => `V${y(STAGES.indexOf(labelOf(message)))}H${x(message.epoch + 1)}`;
  const lines = runs(shown, (message) => STAGES.includes(labelOf(message))).map(
    (run) => `M${x(run[0].epoch)} ${y(STAGES.indexOf(labelOf(run[0])))}${run.map(step).join("")}`,
  );
  group.append(svg("path", { class: "line", d: lines.join("") }));
  for (const label of Object.keys(terms.labels)) {
    const [top, bottom] = rowsOf(label, terms);
    const exact = top === bottom;
    const test = (message) => labelOf(message) === label && (message.reliable || !exact);
    const kind = `fill ${label}${exact ? "" : " coarse"}`;
    group.append(boxes(plot, test, y(top) - 3.5, y(bottom) - y(top) + 7, kind));
  }
  return group;
}

function probabilities(plot) {
  const { shown, x } = plot;
  const title = caption("Probability of each stage", LANES_TOP - 5);
  const group = svg("g", { id: "probabilities" }, title);
  const staged = runs(shown, (message) => message.probabilities);
  STAGES.forEach((stage, row) => {
    const base = LANES_TOP + (row + 1) * LANE - 1;
    const step = (message) =>
      `V${(base - message.probabilities[stage] * (LANE - 2)).toFixed(1)}H${x(message.epoch + 1)}`;
    const area = (run) => `M${x(run[0].epoch)} ${base}${run.map(step).join("")}V${base}z`;
    group.append(
      rowName(stage, base - 6),
      rule(plot, base),
      svg("path", { class: `fill faint ${stage}`, d: staged.map(area).join("") }),
    );
  });
  return group;
}

// The views whose absence is worth showing: the main one, and any observed during the night.
export function viewsOfNote(epochs, terms) {
  const had = (view) => epochs.some((message) => message.views[view] === "observed");
  return Object.keys(terms.kinds).filter((view) => view === terms.main_view || had(view));
}

function warnings(epochs, terms) {
  const lacking = viewsOfNote(epochs, terms).map((view) => ({
    text: without(view, terms),
    kind: `without ${view}`,
    test: (message) => message.stage && message.views[view] !== "observed",
  }));
  const doubted = (message) => message.stage && !message.reliable;
  const unreliable = { text: "Unreliable", kind: "unreliable", test: doubted };
  return [...lacking, unreliable].filter(({ test }) => epochs.some(test));
}

function strip(plot, { text, kind, test }, row) {
  const top = STRIPS_TOP + row * STRIP;
  return [caption(text, top + 14), rule(plot, top + 25), boxes(plot, test, top + 18, 7, kind)];
}

function markLine({ x, first, span, startS }, { text, timeS, leading }) {
  const epoch = (timeS - startS) / EPOCH_S;
  if (epoch < first || epoch > first + span + 2) return [];
  const at = x(Math.min(epoch, first + span));
  // Each name goes to the outer side of its line where there is room, so that two never overlap.
  const width = 58;
  const toLeft = leading ? at - width > 0 : at + width > x(first + span) + RIGHT;
  const place = { x: at + (toLeft ? -3 : 3), y: leading ? 9 : 19 };
  return [
    svg("path", { class: "mark", d: `M${at} ${place.y - 8}V${AXIS}` }),
    svg("text", { class: toLeft ? "row" : "", ...place }, text),
  ];
}
