// A night's lights-off and lights-on as the daemon has them, and the form that corrects them.

import { forPeople } from "./commands.js";
import { byId, setText } from "./dom.js";
import { nightPath } from "./link.js";
import { clock, seconds } from "./words.js";

const NAMES = { lights_off: "Lights off", lights_on: "Lights on" };

// The value of a datetime-local field, which is in the browser's time zone.
function inField(isoTime) {
  if (!isoTime) return "";
  const time = new Date(isoTime);
  return new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

// For the hypnogram.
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

  // `night` has `id`, `start`, `end` and the marks. `waitingS` is a lights-off without a night.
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
    const timeOf = ({ value }) => (value ? new Date(value).toISOString() : null);
    const marks = Object.fromEntries(changed.map((mark) => [mark, timeOf(byId(mark))]));
    const path = `${nightPath(night.id)}/marks`;
    const { problem } = changed.length ? await this.#link.post(path, marks) : {};
    if (problem) return setText(byId("correction-problem"), forPeople(problem));
    byId("correction").close();
    this.#onSaved();
  }
}
