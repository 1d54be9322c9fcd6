// The night's commands. Those that cannot be undone ask for confirmation.

import { byId, setChildren, setText, withCode } from "./dom.js";
import { clock, exactClock, seconds } from "./words.js";

// A tap this soon after another is taken for a double tap, and ignored. It could otherwise press a
// button of the dialog that the first tap opened.
const DOUBLE_TAP_MS = 800;
const ANSWER_SHOWN_MS = 15_000;

const QUESTIONS = {
  new: ({ name, marks }) => ({
    title: `New sleeper in ${name}?`,
    text: marks.waiting_since
      ? "This takes back the lights-off that waits for signal."
      : "This ends the present night, and the next signal starts another. It cannot be undone.",
    yes: "Start a new night",
  }),
  end: ({ name }) => ({
    title: `End the night in ${name}?`,
    text: "It cannot be opened again. Turn the device off too, or its signal starts a new night.",
    yes: "End the night",
  }),
  "lights-off": ({ marks, state, status }) => {
    const otherwise = "For another sleeper, cancel and choose New sleeper first.";
    if (marks.lights_on)
      return {
        title: "Is the same sleeper back in bed?",
        text: `This takes back the lights-on at ${clock(seconds(marks.lights_on))}. ${otherwise}`,
        yes: "Take back lights on",
      };
    // Such a night may be that of someone who has left without anyone ending it.
    if (status.night && state.kind === "silent")
      return {
        title: "Is it the same sleeper?",
        text: `The open night has had no signal since ${clock(state.since)}. ${otherwise}`,
        yes: "Mark this night",
      };
  },
};
const DONE = { new: "Ready for a new sleeper.", end: "The night has ended." };
const NIGHT_ID = /( in| of)? ?[\w.-]+\/\d{4}-\d\d-\d\dT[\d:]{8}Z(-\d+)?/g;
const UTC_TIME = /\d{4}-\d\d-\d\dT[\d:]{8}Z/g;

// The daemon's reply has night ids and UTC times. This rewrites it in plain words and local time.
export function forPeople(detail) {
  const text = detail
    .replace(NIGHT_ID, "$1 this night")
    .replace(UTC_TIME, (time) => exactClock(seconds(time)))
    .trim();
  return `${text[0].toUpperCase()}${text.slice(1)}.`;
}

export class Commands {
  #link;
  #bed = null;
  #answer = null;
  #tappedMs = -Infinity;
  #tapped = null;
  #sent = 0;
  #buttons = [...byId("commands").querySelectorAll("button")];

  constructor(link) {
    this.#link = link;
    for (const button of this.#buttons) button.onclick = (event) => this.#ask(button, event);
    byId("confirm-no").onclick = (event) => this.#isSecondTap(event) || byId("confirm").close();
  }

  show(bed) {
    if (bed?.name !== this.#bed?.name) {
      byId("confirm").close();
      this.#answer = null;
    }
    this.#bed = bed;
    const { state, mayCommand } = this.#link;
    for (const button of this.#buttons) button.disabled = state !== "live" || !mayCommand;
    const refused = state === "live" && !mayCommand;
    const why = "From another machine, these need a password on the daemon: `http.password_file`.";
    const { text, untilMs } = this.#answer ?? {};
    const answer = performance.now() < untilMs ? text : "";
    setChildren(byId("answer"), withCode(refused ? why : answer));
  }

  // A key press has no `detail`, and is never half of a double tap.
  #isSecondTap(event) {
    return event.detail > 0 && performance.now() - this.#tappedMs < DOUBLE_TAP_MS;
  }

  // The command names the night that is open now, so that a dialog that is confirmed much later
  // cannot affect the next sleeper's night.
  #ask(button, event) {
    const yes = byId("confirm-yes");
    if ([button, yes].includes(this.#tapped) && this.#isSecondTap(event)) return;
    [this.#tapped, this.#tappedMs] = [button, performance.now()];
    const { name, status } = this.#bed;
    const command = { action: button.dataset.action, night: status.night };
    const question = QUESTIONS[command.action]?.(this.#bed);
    if (!question) return this.#send(name, command);
    setText(byId("confirm-title"), question.title);
    setText(byId("confirm-text"), question.text);
    setText(yes, question.yes);
    yes.disabled = true;
    setTimeout(() => (yes.disabled = false), DOUBLE_TAP_MS);
    yes.onclick = () => {
      [this.#tapped, this.#tappedMs] = [yes, performance.now()];
      byId("confirm").close();
      this.#send(name, command);
    };
    byId("confirm").showModal();
  }

  // A request that hangs does not block later ones. Only the latest reply is shown, or any failure.
  async #send(name, command) {
    const number = ++this.#sent;
    this.#say("Sending…", Infinity);
    const { body, problem } = await this.#link.post(
      `beds/${encodeURIComponent(name)}/night`,
      command,
    );
    if (this.#bed?.name !== name || (number !== this.#sent && !problem)) return;
    // A new mark needs no message. It is drawn from the daemon's state, as on every other screen.
    const refusal = problem ?? (!body.done && body.detail);
    if (refusal) this.#say(forPeople(refusal), ANSWER_SHOWN_MS);
    else this.#say(DONE[command.action] ?? "", ANSWER_SHOWN_MS);
  }

  #say(text, forMs) {
    this.#answer = { text, untilMs: performance.now() + forMs };
    this.show(this.#bed);
  }
}
