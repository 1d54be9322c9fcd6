// The mouse on the traces: it selects an epoch or an event, and adds, moves and stretches events.

import { EPOCH_S, LEFT, plotWidth } from "./paper.js";
import { laneOf, layOut } from "./traces.js";

const EDGE_PX = 6;
const LEAST_DRAG_PX = 4;

export function watchPointer(canvas, view, { redraw, clicked, dropped }) {
  let grip = null;
  const secondsAPixel = () => view.page.length_s / plotWidth(canvas);
  const timeAt = (pointer) => view.page.start_s + (pointer.offsetX - LEFT) * secondsAPixel();

  canvas.addEventListener("pointerdown", (pointer) => {
    if (!view.page || pointer.button || pointer.offsetX < LEFT) return;
    const { lanes } = layOut(canvas, view);
    const lane = lanes.find(({ top, height }) => pointer.offsetY >= top && pointer.offsetY < top + height);
    const [time_s, edge_s] = [timeAt(pointer), EDGE_PX * secondsAPixel()];
    const isNear = (e) => time_s > e.start_s - edge_s && time_s < e.start_s + e.duration_s + edge_s;
    const event = lane && view.answers.events.find((e) => isNear(e) && laneOf(lanes, e) === lane);
    grip = { time_s, lane, event, edge_s };
    canvas.setPointerCapture(pointer.pointerId);
  });

  canvas.addEventListener("pointermove", (pointer) => {
    if (!grip || (!view.drag && Math.abs(timeAt(pointer) - grip.time_s) < LEAST_DRAG_PX * secondsAPixel())) return;
    const after = dragged(grip, timeAt(pointer));
    view.drag = after && { before: grip.event, after };
    redraw();
  });

  canvas.addEventListener("pointerup", () => {
    if (view.drag) dropped(view.drag.before ?? null, view.drag.after);
    else if (grip) clicked(Math.floor(grip.time_s / EPOCH_S), grip.event);
    grip = view.drag = null;
  });

  canvas.addEventListener("pointercancel", () => {
    grip = view.drag = null;
    redraw();
  });
}

function dragged({ time_s, lane, event, edge_s }, now_s) {
  const between = (a, b) => ({ start_s: tenths(Math.min(a, b)), duration_s: tenths(Math.abs(a - b)) });
  if (!event) {
    const canAdd = lane?.display.breathing && lane.display.name !== "spo2";
    return canAdd ? { kind: "breathing_pause", sensor: lane.name, ...between(time_s, now_s) } : null;
  }
  const end_s = event.start_s + event.duration_s;
  if (time_s < event.start_s + edge_s) return { ...event, ...between(now_s, end_s) };
  if (time_s > end_s - edge_s) return { ...event, ...between(event.start_s, now_s) };
  return { ...event, start_s: tenths(event.start_s + now_s - time_s) };
}

const tenths = (time_s) => Math.round(time_s * 10) / 10;
