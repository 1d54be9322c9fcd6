// One page of every channel, with the stages above it and the events on their traces.

import { CHECKED, CURSOR, EPOCH_S, FAINT, INK, LEFT, blank, box, clock, plotWidth, styleOf, write } from "./paper.js";

const TOP = 18;
const BOTTOM = 16;
const LEAST_SHARE = 16;
const MOST_SHARE = 130;
const COLOURS = { eog: "#1a4f9c", ecg: "#a3231a", beats: "#a3231a", pressure: "#0d6663", resp: "#0d6663", spo2: "#6a3fb0" };

// Each lane's place, and the mapping from its values to pixels. No scale depends on the page's signal.
export function layOut(canvas, { night, length_s, gain, negative_up }) {
  const shareOf = ({ display }) => {
    if (length_s > EPOCH_S) return display.breathing ? 4 : 1;
    return { eeg: 3, eog: 2.2 }[display.name] ?? 1;
  };
  const shares = night.lanes.reduce((sum, lane) => sum + shareOf(lane), 0);
  const room = canvas.parentElement.clientHeight - TOP - BOTTOM;
  const share = Math.min(Math.max(room / shares, LEAST_SHARE), MOST_SHARE);
  // On paper at 10 mm/s and 7 µV/mm, 75 µV are as high as a second is long. Allow half as much again.
  const bar = gain * Math.min(share * (length_s > EPOCH_S ? 0.35 : 1.6), (1.6 * plotWidth(canvas)) / EPOCH_S);
  let bottom = TOP + Math.max(room - share * shares, 0) / 2;
  const lanes = night.lanes.map((lane) => {
    const [top, height] = [bottom, share * shareOf(lane)];
    bottom += height;
    const [low, high] = lane.span;
    const ownBar = lane.display.negative_up ? bar : Math.min(bar, gain * height * 0.6);
    const scale = lane.bar ? ownBar / lane.bar : ((lane.display.span ? 1 : gain) * height) / (high - low);
    const sign = lane.display.negative_up && negative_up ? 1 : -1;
    const middle = top + height / 2;
    return { ...lane, top, height, middle, yOf: (value) => middle + sign * scale * (value - (low + high) / 2) };
  });
  return { lanes, height: Math.floor(Math.max(bottom - TOP, room)) + TOP + BOTTOM };
}

// An event whose own sensor has no lane goes on the first that could show it.
export function laneOf(lanes, event) {
  const fits = ({ display }) => display.breathing && (display.name === "spo2") === (event.kind === "desaturation");
  return lanes.find((lane) => lane.name === event.sensor) ?? lanes.find(fits);
}

export function drawTraces(canvas, view, page) {
  const { lanes, height } = layOut(canvas, view);
  const pen = blank(canvas, height);
  const width = plotWidth(canvas);
  const xOf = (time_s) => LEFT + ((time_s - page.start_s) / page.length_s) * width;
  drawGrid(pen, view, page, xOf, height);
  pen.save();
  pen.beginPath();
  pen.rect(LEFT, TOP, width, height - TOP - BOTTOM);
  pen.clip();
  for (const event of view.answers.events) if (event !== view.drag?.before) drawEvent(pen, lanes, event, xOf, event === view.selected);
  if (view.drag) drawEvent(pen, lanes, view.drag.after, xOf, true);
  lanes.forEach((lane, number) => drawTrace(pen, lane, page.points[number], width, page.length_s));
  pen.restore();
  for (const lane of lanes) drawLegend(pen, lane, LEFT + width);
}

function drawGrid(pen, { night, answers, epoch }, { start_s, length_s }, xOf, height) {
  const long = length_s > EPOCH_S;
  const epochWidth = xOf(EPOCH_S) - xOf(0);
  if (long) box(pen, `${CURSOR}12`, xOf(epoch * EPOCH_S), 0, epochWidth, height - BOTTOM);
  const [minor_s, major_s] = long ? [10, EPOCH_S] : [1, 5];
  for (let time_s = start_s; time_s <= start_s + length_s; time_s += minor_s) {
    const major = time_s % major_s === 0;
    box(pen, major ? "#cfd3d9" : "#eceef1", Math.round(xOf(time_s)), TOP, 1, height - TOP - BOTTOM);
    if (major) write(pen, clock(night, time_s), xOf(time_s), height - 7, { align: "center", font: "10px" });
  }
  const said = (number) => `${answers.stages[number] ?? "?"}${number in answers.checks ? " ✓" : ""}`;
  const colour = (number) => (number in answers.checks ? CHECKED : INK);
  const [first, end] = [start_s / EPOCH_S, (start_s + length_s) / EPOCH_S];
  for (let number = first; number < Math.min(end, answers.stages.length); number++) {
    const style = { align: "center", font: "bold 13px", colour: colour(number) };
    write(pen, said(number), xOf((number + 0.5) * EPOCH_S), TOP / 2 + 1, style);
  }
  if (first > 0) write(pen, `${said(first - 1)} ←`, xOf(start_s) - 6, TOP / 2 + 1, { align: "right" });
  if (end < answers.stages.length) write(pen, `→ ${said(end)}`, xOf(start_s + length_s) + 6, TOP / 2 + 1);
}

function drawEvent(pen, lanes, event, xOf, selected) {
  const [from, to] = [xOf(event.start_s), xOf(event.start_s + event.duration_s)];
  if (to < LEFT || from > pen.canvas.clientWidth) return;
  const lane = laneOf(lanes, event);
  if (!lane) return;
  const { name, colour } = styleOf(event);
  box(pen, `${colour}28`, from, lane.top, to - from, lane.height);
  pen.strokeStyle = colour;
  pen.lineWidth = selected ? 3 : 0.5;
  pen.strokeRect(from, lane.top, to - from, lane.height);
  const size = event.kind === "desaturation" ? `${Math.round(event.fall_percent)}%` : `${Math.round(event.duration_s)} s`;
  write(pen, `${name} ${size}`, Math.max(from, LEFT) + 4, lane.top + 8, { colour });
}

function drawTrace(pen, lane, points, width, length_s) {
  pen.lineWidth = 1;
  if (lane.bar && lane.display.name === "eeg" && length_s === EPOCH_S) {
    pen.beginPath();
    for (const value of [-lane.bar / 2, lane.bar / 2]) pen.rect(LEFT - 2, Math.round(lane.yOf(value)) + 0.5, width + 4, 0);
    pen.strokeStyle = "#c9868050";
    pen.setLineDash([6, 4]);
    pen.stroke();
    pen.setLineDash([]);
  }
  // A trace may run into its neighbours, as on paper, but a loose lead must not cover the page.
  const reach = lane.height * (lane.display.span ? 0.5 : 1.5);
  const step = width / points.length;
  let joined = false;
  pen.beginPath();
  for (let at = 0; at < points.length; at++) {
    const y = Math.min(Math.max(lane.yOf(points[at]), lane.middle - reach), lane.middle + reach);
    if (Number.isNaN(y)) joined = false;
    else if (joined) pen.lineTo(LEFT + at * step, y);
    else {
      pen.moveTo(LEFT + at * step, y);
      joined = true;
    }
  }
  pen.strokeStyle = COLOURS[lane.display.name] ?? INK;
  // A line of one device pixel is drawn many times faster than any wider one.
  pen.lineWidth = 1 / devicePixelRatio;
  pen.stroke();
  if (points.every(Number.isNaN)) write(pen, "no signal", LEFT + width / 2, lane.middle, { align: "center" });
  else if (lane.display.span) drawReadings(pen, lane, points, width);
}

// A level is read as a number: the lowest in each tenth of the page.
function drawReadings(pen, lane, points, width) {
  for (let part = 0; part < 10; part++) {
    const own = points.subarray((part * points.length) / 10, ((part + 1) * points.length) / 10).filter(Number.isFinite);
    if (!own.length) continue;
    const y = lane.top + lane.height - 5;
    write(pen, Math.min(...own).toFixed(0), LEFT + ((part + 0.5) * width) / 10, y, { align: "center", font: "10px" });
  }
}

function drawLegend(pen, lane, right) {
  const { high_pass_hz, low_pass_hz } = lane.display;
  const roomy = lane.height >= 26 && high_pass_hz;
  const style = { align: "right", most: LEFT - 10 };
  const colour = COLOURS[lane.display.name] ?? INK;
  write(pen, lane.name, LEFT - 6, lane.middle - (roomy ? 5 : 0), { ...style, colour, font: "12px" });
  if (roomy) write(pen, `${high_pass_hz}–${low_pass_hz} Hz`, LEFT - 6, lane.middle + 7, { ...style, font: "9px" });
  if (lane.bar) {
    const top = Math.min(lane.yOf(lane.bar / 2), lane.yOf(-lane.bar / 2));
    box(pen, FAINT, right + 4, top, 2, 2 * (lane.middle - top));
    write(pen, lane.bar < 1000 ? `${lane.bar} µV` : `${lane.bar / 1000} mV`, right + 10, lane.middle);
  } else if (lane.display.span) {
    write(pen, `${lane.span.join("–")} ${lane.unit}`, right + 4, lane.middle, { font: "10px", most: 58 });
  }
}
