// The whole night: its hypnogram, what has been checked, the events and the spectrogram.

import { CHECKED, CURSOR, EPOCH_S, INK, LEFT, blank, box, clock, plotWidth, styleOf, write } from "./paper.js";

const ROWS = ["W", "R", "N1", "N2", "N3"];
const ROW = 11;
const STRIP = 11;
const SPECTRUM = 56;
const AXIS = 14;
const COLOURS = [[20, 14, 70], [40, 90, 160], [40, 170, 150], [200, 220, 60], [255, 250, 200]];

// Level 0 is a gap, and stays transparent.
export function spectrogramImage(levels, bins) {
  const image = new ImageData(levels.length / bins, bins);
  levels.forEach((level, at) => {
    if (!level) return;
    const place = (level / 256) * (COLOURS.length - 1);
    const [from, to] = COLOURS.slice(Math.floor(place));
    image.data.set([...from.map((part, n) => part + (to[n] - part) * (place % 1)), 255], 4 * at);
  });
  return createImageBitmap(image);
}

export function epochAt(canvas, night, x) {
  return Math.floor(((x - LEFT) / plotWidth(canvas)) * night.said.length);
}

export function drawOverview(canvas, { night, answers, spectrogram, epoch }) {
  const stripTop = 4 + ROWS.length * ROW;
  const spectrumTop = stripTop + 2 * STRIP + 2;
  const axisTop = spectrumTop + (night.spectrogram ? SPECTRUM : 0);
  const pen = blank(canvas, axisTop + AXIS);
  const width = plotWidth(canvas);
  const step = width / night.said.length;
  const xOf = (number) => LEFT + number * step;
  const yOf = (stage) => 4 + (ROWS.indexOf(stage) + 0.5) * ROW;
  const label = (text, y) => write(pen, text, LEFT - 6, y, { align: "right", font: "10px", most: LEFT - 10 });

  for (const stage of ROWS) {
    box(pen, "#eceef1", LEFT, Math.floor(yOf(stage)), width, 1);
    label(stage, yOf(stage));
  }
  pen.beginPath();
  answers.stages.forEach((stage, number) => {
    if (!stage) return;
    pen[answers.stages[number - 1] ? "lineTo" : "moveTo"](xOf(number), yOf(stage));
    pen.lineTo(xOf(number + 1), yOf(stage));
    if (stage === "R") box(pen, "#b0307a", xOf(number), yOf(stage) - 2, step + 0.5, 4);
  });
  pen.strokeStyle = INK;
  pen.lineWidth = 1;
  pen.stroke();

  label("doubt, checked", stripTop + STRIP / 2);
  answers.doubts.forEach((doubt, number) => {
    const checked = number in answers.checks;
    const height = checked ? STRIP - 1 : (STRIP - 1) * doubt;
    box(pen, checked ? CHECKED : "#d98a1c", xOf(number), stripTop + STRIP - height, Math.max(step, 1), height);
  });
  if (night.event_lane !== null || answers.events.length) label("events", stripTop + 1.5 * STRIP);
  for (const event of answers.events) {
    const y = stripTop + STRIP + (event.kind === "desaturation" ? 6 : 1);
    const length = Math.max((event.duration_s / EPOCH_S) * step, 1);
    box(pen, styleOf(event).colour, xOf(event.start_s / EPOCH_S), y, length, 5);
  }

  if (night.spectrogram) {
    const { sensor, top_hz } = night.spectrogram;
    label(sensor, spectrumTop + SPECTRUM / 2);
    for (const hz of [4, 12, 20]) write(pen, `${hz} Hz`, LEFT + width + 4, axisTop - (SPECTRUM * hz) / top_hz, { font: "10px" });
    if (spectrogram) pen.drawImage(spectrogram, LEFT, spectrumTop, width, SPECTRUM);
  }
  drawTimes(pen, night, xOf, axisTop);
  box(pen, `${CURSOR}${step > 6 ? "30" : "a0"}`, xOf(epoch + 0.5) - Math.max(step, 3) / 2, 0, Math.max(step, 3), axisTop);
}

function drawTimes(pen, night, xOf, top) {
  const pixelsASecond = (xOf(1) - xOf(0)) / EPOCH_S;
  const every_s = [60, 300, 900, 1800, 3600, 10800, 21600].find((s) => s * pixelsASecond > 70) ?? 86400;
  night.clock_s.forEach((clock_s, number) => {
    const ahead_s = (every_s - (clock_s % every_s)) % every_s;
    if (ahead_s >= EPOCH_S) return;
    const x = xOf(number + ahead_s / EPOCH_S);
    box(pen, INK, Math.round(x), top, 1, 3);
    const time = clock(night, number * EPOCH_S + ahead_s).slice(0, -3);
    write(pen, time, x, top + 9, { align: "center", font: "10px" });
  });
}
