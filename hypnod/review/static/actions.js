// What each key and button does. An action changes `view`, and the screen is drawn after it.

import { EPOCH_S } from "./paper.js";
import { send } from "./server.js";
import { byId, describeEvent, tell } from "./words.js";

const LENGTHS_S = [30, 120, 300];
const NEW_EVENT_S = 10;

export const view = {
  night: null,
  answers: null,
  spectrogram: null,
  page: null,
  epoch: 0,
  length_s: EPOCH_S,
  gain: 1,
  notch: false,
  negative_up: true,
  selected: null,
  drag: null,
  // The doubtful epochs that were left without an answer. They come again when no other is left.
  passed: new Set(),
};

export class NotSaved extends Error {}

export function goTo(epoch, selected = null) {
  view.epoch = Math.min(Math.max(epoch, 0), view.night.said.length - 1);
  view.selected = selected;
}

export function takeAnswers(answers, selected = view.selected) {
  view.answers = answers;
  const isSelected = ({ kind, start_s }) => kind === selected?.kind && start_s === selected.start_s;
  view.selected = answers.events.find(isSelected) ?? null;
}

// Nothing is shown as answered until the server has it on the disk.
async function answer(what, selected = null) {
  const reviewer = byId("reviewer").value.trim();
  if (!reviewer) {
    byId("reviewer").focus();
    throw new NotSaved("type your name as the reviewer first, and press Enter");
  }
  try {
    takeAnswers(await send({ ...what, reviewer }), selected);
  } catch (error) {
    throw new NotSaved(error.message);
  }
}

async function setStage(stage) {
  await answer({ action: "stage", epoch: view.epoch, stage });
  tell(`Saved: epoch ${view.epoch + 1} is ${stage}.`);
}

export function mostDoubtful() {
  const others = view.answers.order.filter((epoch) => epoch !== view.epoch);
  return others.find((epoch) => !view.passed.has(epoch)) ?? others[0];
}

function goToDoubtful() {
  const epoch = mostDoubtful();
  if (epoch === undefined) return tell("Every other epoch has been checked.");
  if (view.passed.has(epoch)) view.passed.clear();
  view.passed.add(epoch);
  goTo(epoch);
}

function select(event) {
  if (!event) return tell("There is no further event in that direction.");
  goTo(Math.floor((event.start_s + event.duration_s / 2) / EPOCH_S), event);
  tell(`Selected: ${describeEvent(view.night, event)}.`);
}

function eventFromHere(step) {
  const { events } = view.answers;
  if (view.selected) return events[events.indexOf(view.selected) + step];
  const here_s = view.epoch * EPOCH_S;
  return step > 0 ? events.find((e) => e.start_s + e.duration_s > here_s) : events.findLast((e) => e.start_s < here_s);
}

export async function editEvent(before, after) {
  await answer({ action: "event", before, after }, after);
  tell(`${after ? "Saved" : "Removed"}: ${describeEvent(view.night, after ?? before)}.`);
}

function changeSelected(change) {
  const event = view.selected;
  return event ? editEvent(event, change(event)) : tell("Select an event first, with E.");
}

function mark(kind) {
  if (view.selected && view.selected.kind !== "desaturation") return changeSelected((event) => ({ ...event, kind }));
  if (view.night.event_lane === null) return tell("This night has no breathing trace.");
  const start_s = view.epoch * EPOCH_S + (EPOCH_S - NEW_EVENT_S) / 2;
  return editEvent(null, { kind, sensor: view.night.event_lane, start_s, duration_s: NEW_EVENT_S });
}

const turn = (pages) => goTo(view.epoch + (pages * view.length_s) / EPOCH_S);
const nudge = (field, by_s) => () => changeSelected((event) => ({ ...event, [field]: event[field] + by_s }));
const scoreAs = (stage) => async () => {
  await setStage(stage);
  goTo(view.epoch + 1);
};

export const ACTIONS = {
  ...Object.fromEntries(["W", "N1", "N2", "N3", "R"].map((stage) => [stage, scoreAs(stage)])),
  async confirm() {
    const stage = view.answers.stages[view.epoch];
    if (!stage) return tell("This epoch has no stage to confirm.");
    await setStage(stage);
    goToDoubtful();
  },
  doubtful: goToDoubtful,
  disagreement() {
    const { disagreements, scoring } = view.answers;
    if (!scoring) return tell("This review did not start from a scoring.");
    if (!disagreements.length) return tell("No disagreement is left.");
    goTo(disagreements.find((epoch) => epoch > view.epoch) ?? disagreements[0]);
  },
  async undo() {
    await answer({ action: "undo" });
    const { withdrawn } = view.answers;
    if (!withdrawn) return tell("You have no answer to withdraw.");
    if (withdrawn.type === "scoring") return tell(`Withdrawn: the stages from ${withdrawn.name}.`);
    goTo(withdrawn.epoch);
    view.passed.delete(withdrawn.epoch);
    tell(`Withdrawn: ${withdrawn.stage ?? "the change to an event"} in epoch ${withdrawn.epoch + 1}.`);
  },
  previous: () => turn(-1),
  following: () => turn(1),
  back: () => goTo(view.epoch - 10),
  ahead: () => goTo(view.epoch + 10),
  first: () => goTo(0),
  last: () => goTo(Infinity),
  length: () => (view.length_s = LENGTHS_S[(LENGTHS_S.indexOf(view.length_s) + 1) % LENGTHS_S.length]),
  larger: () => (view.gain = Math.min(view.gain * Math.SQRT2, 16)),
  smaller: () => (view.gain = Math.max(view.gain / Math.SQRT2, 1 / 16)),
  notch: () => (view.notch = !view.notch),
  invert() {
    view.negative_up = !view.negative_up;
    tell(`EEG and EOG are drawn with ${view.negative_up ? "negative" : "positive"} up.`);
  },
  nextEvent: () => select(eventFromHere(1)),
  previousEvent: () => select(eventFromHere(-1)),
  deselect: () => (view.selected = null),
  pause: () => mark("breathing_pause"),
  hypopnoea: () => mark("hypopnoea"),
  earlier: nudge("start_s", -1),
  later: nudge("start_s", 1),
  shorter: nudge("duration_s", -1),
  longer: nudge("duration_s", 1),
  removeEvent: () => changeSelected(() => null),
  help: () => byId("help").showModal(),
};

const KEYS = {
  w: "W", 0: "W", 1: "N1", 2: "N2", 3: "N3", r: "R", 5: "R",
  enter: "confirm", n: "doubtful", " ": "doubtful", d: "disagreement", z: "undo", u: "undo",
  arrowleft: "previous", arrowright: "following", pageup: "back", pagedown: "ahead", home: "first", end: "last",
  p: "length", "+": "larger", "=": "larger", "-": "smaller", f: "notch", i: "invert", "?": "help",
  e: "nextEvent", escape: "deselect", a: "pause", h: "hypopnoea", delete: "removeEvent", backspace: "removeEvent",
};
const WITH_SHIFT = { e: "previousEvent", arrowleft: "earlier", arrowright: "later", arrowdown: "shorter", arrowup: "longer" };
// A key that is held down must not answer for epochs that nobody has seen, or withdraw a night's work.
const MAY_REPEAT = new Set(["previous", "following", "back", "ahead", "earlier", "later", "shorter", "longer"]);

export function actionOf(press) {
  const key = press.key.toLowerCase();
  if (press.altKey || ((press.ctrlKey || press.metaKey) && (key !== "z" || press.shiftKey))) return undefined;
  const name = (press.shiftKey && WITH_SHIFT[key]) || KEYS[key];
  return press.repeat && !MAY_REPEAT.has(name) ? undefined : ACTIONS[name];
}
