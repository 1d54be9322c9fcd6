// A night's lights-off and lights-on as the daemon has them, and the form that corrects them.

import { forPeople } from "./commands.js";
import { byId, setText } from "./dom.js";
import { nightPath } from "./link.js";
import { EPOCH_S, clock, seconds } from "./words.js";

const NAMES = { lights_off: "Lights off", lights_on: "Lights on" };
const DAY_S = 86_400;

// The value of a time field, which is in the browser's time zone.
const inField = (isoTime) => (isoTime ? new Date(isoTime).toTimeString().slice(0, 5) : "");

// Gives a time of day the date that puts it in the night, as near as possible to `anchorS`.
function timeMeant(value, anchorS, startS, endS) {
  const times = [-DAY_S, 0, DAY_S].map(
    (shiftS) => new Date(1000 * (anchorS + shiftS)).setHours(...value.split(":"), 0, 0) / 1000,
  );
  const outsideS = (timeS) => Math.max(startS - 60 - timeS, timeS - endS, 0);
  const fromAnchorS = (timeS) => Math.abs(timeS - anchorS);
  times.sort((a, b) => outsideS(a) - outsideS(b) || fromAnchorS(a) - fromAnchorS(b));
  return new Date(1000 * times[0]).toISOString();
}

// The night's marks, as lines to draw on the hypnogram.
export const markLines = (night) =>
  Object.entries(NAMES)
    .filter(([mark]) => night?.[mark])
    .map(([mark, text]) => ({ text, timeS: seconds(night[mark]), leading: mark === "lights_off" }));

export class Marks {
  #link;
  #onSaved;
  #night = null;
  #edited = null;

  constructor(link, onSaved) {
    this.#link = link;
    this.#onSaved = onSaved;
    byId("correct").onclick = () => this.#open();
    byId("correction-no").onclick = () => byId("correction").close();
    byId("correction").querySelector("form").onsubmit = (event) => {
      event.preventDefault();
      this.#save();
    };
  }

  // `night` has `id`, `start`, `end`, `epochs` and the marks.
  // `waitingS` is the time of a lights-off that was given before any night was open.
  show(night, waitingS) {
    if (night?.id !== this.#edited?.id) byId("correction").close();
    this.#night = night;
    const times = markLines(night).map(({ text, timeS }) => `${text} at ${clock(timeS)}`);
    setText(byId("mark-times"), times.join(" · ") || "The lights are not marked.");
    byId("lights").hidden = !night;
    byId("correct").disabled = this.#link.state !== "live" || !this.#link.mayCommand;
    byId("waiting-mark").hidden = !waitingS;
    const waiting = `Lights off at ${clock(waitingS ?? 0)} will mark the night that starts next.`;
    setText(byId("waiting-mark"), waitingS ? `${waiting} Lights on takes it back.` : "");
  }

  #open() {
    this.#edited = this.#night;
    for (const mark of Object.keys(NAMES)) byId(mark).value = inField(this.#night[mark]);
    const { start, end } = this.#night;
    const until = end ? ` to ${clock(seconds(end))}` : "";
    setText(byId("correction-span"), `The signal runs from ${clock(seconds(start))}${until}.`);
    setText(byId("correction-problem"), "");
    byId("correction").showModal();
  }

  // Only what was changed is sent, so the other mark keeps its seconds.
  async #save() {
    const night = this.#edited;
    const changed = Object.keys(NAMES).filter((mark) => byId(mark).value !== inField(night[mark]));
    const startS = seconds(night.start);
    const endS = night.end ? seconds(night.end) : startS + night.epochs * EPOCH_S + 60;
    const timeOf = (mark) => {
      const anchorS = seconds(night[mark]) || (mark === "lights_off" ? startS : endS);
      return byId(mark).value ? timeMeant(byId(mark).value, anchorS, startS, endS) : null;
    };
    const marks = Object.fromEntries(changed.map((mark) => [mark, timeOf(mark)]));
    const path = `${nightPath(night.id)}/marks`;
    const { problem } = changed.length ? await this.#link.post(path, marks) : {};
    if (problem) return setText(byId("correction-problem"), forPeople(problem));
    byId("correction").close();
    this.#onSaved();
  }
}
