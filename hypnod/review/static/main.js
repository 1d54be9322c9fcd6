// Opens the night, and runs the reviewer's actions one after another.

import { ACTIONS, NotSaved, actionOf, editEvent, goTo, mostDoubtful, takeAnswers, view } from "./actions.js";
import { watchPointer } from "./dragging.js";
import { drawOverview, epochAt, spectrogramImage } from "./overview.js";
import { EPOCH_S, plotWidth } from "./paper.js";
import { ZONE, read, readPage, readSpectrogram } from "./server.js";
import { drawTraces } from "./traces.js";
import { byId, complain, showWords } from "./words.js";

const [overview, traces, reviewer] = ["overview", "traces", "reviewer"].map(byId);
const waiting = [];

// A long page has the epoch in its middle.
function pageAround(epoch) {
  const [epochs, shown] = [view.night.said.length, view.length_s / EPOCH_S];
  const first = Math.max(Math.min(epoch - Math.floor((shown - 1) / 2), epochs - shown), 0);
  const columns = Math.min(Math.round(plotWidth(traces) * devicePixelRatio), 4000);
  const query = { start_s: first * EPOCH_S, length_s: view.length_s, columns, notch: view.notch };
  return readPage(query, view.night.lanes.length).then((points) => ({ ...query, points }));
}

// The words change only together with the traces, so they never describe another epoch's signal.
async function show() {
  view.page = await pageAround(view.epoch);
  showWords(view);
  drawOverview(overview, view);
  drawTraces(traces, view, view.page);
  history.replaceState(null, "", `#${view.epoch + 1}`);
}

// Keys that are typed ahead wait their turn. After a failure they are dropped, since they were
// meant for epochs that were never shown.
async function run(action) {
  if (waiting.push(action) > 1) return;
  document.body.ariaBusy = "true";
  while (waiting.length) {
    const shown = view.epoch;
    try {
      await waiting[0]();
      await show();
      waiting.shift();
    } catch (error) {
      complain(`${error instanceof NotSaved ? "Not saved" : "This page cannot be shown"}: ${error.message}`);
      waiting.length = 0;
      view.epoch = shown;
      showWords(view);
    }
  }
  document.body.ariaBusy = "false";
  const page = view.length_s / EPOCH_S;
  for (const epoch of [view.epoch + page, mostDoubtful() ?? 0, view.epoch - page]) pageAround(epoch).catch(() => {});
}

function act(action) {
  complain("");
  run(action);
}

const redraw = () => run(() => {});
const goToAddress = () => goTo((Number.parseInt(location.hash.slice(1)) || 1) - 1);

function onKey(press) {
  if (press.target === reviewer) {
    if (press.key === "Enter" || press.key === "Escape") byId("paper").focus();
    return;
  }
  const isClick = press.target.matches("button, a") && (press.key === "Enter" || press.key === " ");
  const action = byId("help").open || isClick ? undefined : actionOf(press);
  if (!action) return;
  press.preventDefault();
  if (!(press.repeat && waiting.length)) act(action);
}

function listen() {
  addEventListener("keydown", onKey);
  addEventListener("hashchange", () => act(goToAddress));
  // Another tab may have answered meanwhile.
  addEventListener("focus", () => run(async () => takeAnswers(await read("answers"))));
  addEventListener("beforeunload", (leaving) => waiting.length > 1 && leaving.preventDefault());
  new ResizeObserver(redraw).observe(byId("paper"));
  reviewer.addEventListener("change", () => localStorage.setItem("reviewer", reviewer.value));
  overview.addEventListener("click", ({ offsetX }) => act(() => goTo(epochAt(overview, view.night, offsetX))));
  for (const button of document.querySelectorAll("[data-action]")) {
    button.addEventListener("click", ({ detail }) => {
      // After a click with the mouse, Enter and Space must not press the button again.
      if (detail) byId("paper").focus();
      act(ACTIONS[button.dataset.action]);
    });
  }
  watchPointer(traces, view, {
    redraw: () => drawTraces(traces, view, view.page),
    clicked: (epoch, event) => act(() => goTo(event ? view.epoch : epoch, event)),
    dropped: (before, after) => act(() => editEvent(before, after)),
  });
}

async function open() {
  const night = (view.night = await read("night"));
  takeAnswers(await read("answers"));
  document.title = `${night.title} · Review · hypnod`;
  byId("title").textContent = night.title;
  byId("place").textContent = `Each answer is saved at once, in ${night.place}.`;
  byId("report").href = `${night.report}?zone=${encodeURIComponent(ZONE)}`;
  byId("report").hidden = document.querySelector("main").hidden = false;
  byId("event-controls").hidden = night.event_lane === null && !view.answers.events.length;
  reviewer.value = night.reviewer ?? localStorage.getItem("reviewer") ?? "";
  byId("paper").focus();
  listen();
  await run(goToAddress);
  if (night.spectrogram) {
    view.spectrogram = await spectrogramImage(await readSpectrogram(), night.spectrogram.bins);
    redraw();
  }
}

open().catch((error) => {
  if (!view.night) byId("title").textContent = "This night cannot be reviewed";
  complain(error.message);
});
