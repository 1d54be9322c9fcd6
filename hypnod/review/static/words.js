// The screen's text. It is set as text nodes, so no name can become markup.

import { EPOCH_S, clock, styleOf } from "./paper.js";

export const byId = (id) => document.getElementById(id);

export function complain(text) {
  byId("problem").textContent = text;
  byId("problem").hidden = !text;
}

export function tell(text) {
  byId("done").textContent = text;
}

export function describeEvent(night, event) {
  return `${styleOf(event).name} of ${Math.round(event.duration_s)} s at ${clock(night, event.start_s)}`;
}

function errorsLeft({ errors_left }, unchecked) {
  if (!unchecked) return "No epoch is left.";
  if (errors_left < 0.5) return "Probably no error is left.";
  if (errors_left < 1.5) return "About 1 error is probably left.";
  return `About ${errors_left < 20 ? Math.round(errors_left) : 5 * Math.round(errors_left / 5)} errors are probably left.`;
}

export function showWords({ night, answers, epoch, length_s, notch }) {
  const [epochs, checked] = [night.said.length, Object.keys(answers.checks).length];
  const counts = `${checked} of ${epochs} epochs checked, ${answers.corrected} changed.`;
  const differing = answers.scoring ? ` ${answers.disagreements.length} disagreements to see.` : "";
  byId("progress").textContent = `${counts} ${errorsLeft(answers, epochs - checked)}${differing}`;
  byId("epoch").textContent = `Epoch ${epoch + 1} · ${clock(night, epoch * EPOCH_S)}`;

  const check = answers.checks[epoch];
  const stage = document.createElement("b");
  stage.textContent = answers.stages[epoch] ?? "?";
  stage.className = check ? "checked" : "";
  const sure = night.confidence[epoch] === null ? "" : ` (${Math.round(100 * night.confidence[epoch])}%)`;
  const guess = night.without_eeg[epoch] ? ", a guess without EEG" : "";
  const facts = [
    check ? `Checked by ${check.reviewer}` : "Not checked",
    night.said[epoch] ? `hypnod: ${night.said[epoch]}${sure}${guess}` : "hypnod gave no stage",
    check && check.said !== night.said[epoch] && `${check.said ?? "none"} when it was checked`,
    answers.scoring && `${answers.scoring.name}: ${answers.scoring.stages[epoch] ?? "no stage"}`,
  ];
  byId("verdict").replaceChildren(stage, facts.filter(Boolean).join(" · "));

  byId("length").textContent = length_s === EPOCH_S ? "30 s" : `${length_s / 60} min`;
  document.querySelector("[data-action=notch]").setAttribute("aria-pressed", notch);
  document.querySelector("[data-action=disagreement]").hidden = !answers.scoring;
}
