// One bed's screen: its current state and night, or else one of its stored nights.

import { Commands } from "./commands.js";
import { byId, html, nothing, setChildren, setText } from "./dom.js";
import { Explorer } from "./explorer.js";
import { fileUrl, trendUrl } from "./link.js";
import { Marks, markLines } from "./marks.js";
import { needItem } from "./needs.js";
import { EndedNight, NightList, OpenNight } from "./night.js";
import { signalRow } from "./signals.js";
import { age, badge, pause, present, title, vitals } from "./summary.js";
import { EPOCH_S, bedLink, clock, day, duration, labelOf, seconds } from "./words.js";

const DOWNLOADS = {
  HTML: "report.html",
  PNG: "hypnogram.png",
  CSV: "stages.csv",
  "EDF+": "stages.edf",
  WFDB: "stages.st",
};

export class BedPage {
  #list = null;
  #night = null;
  #explorer = new Explorer();
  #commands;
  #marks;
  #link;
  #onChange;

  constructor(link, onChange) {
    this.#link = link;
    this.#onChange = onChange;
    this.#commands = new Commands(link);
    this.#marks = new Marks(link, () => this.#list?.forget());
  }

  hide() {
    this.#list = this.#night = null;
    this.#commands.show(null);
    this.#marks.show(null);
  }

  show(name, chosenNight) {
    const link = this.#link;
    const bed = link.beds.get(name);
    setText(byId("bed-name"), name);
    setText(byId("bed-tag"), bed?.status.simulated ? "simulated" : "");
    byId("known").hidden = !bed;
    byId("unknown").hidden = Boolean(bed) || link.state !== "live";
    setText(byId("unknown"), bed ? "" : `There is no bed called ${name} here.`);
    if (!bed) return this.hide();
    if (this.#list?.bedName !== name) this.#list = new NightList(name, link, this.#onChange);
    if (link.state === "live") this.#list.follow(bed);

    // Only a night that the store lists for this bed is shown under its name.
    const id = chosenNight ?? bed.ended_night ?? bed.night;
    const own = this.#list.nights?.find((night) => night.id === id);
    const open = id === bed.status.night;
    // An ended night is shown with all the parts that dropouts split it into, which are its `stay`.
    // The open night's marks come with each frame of the stream.
    const listed = own && (open ? { ...own, ...bed.marks } : { ...own, ...own.stay, id });
    const stored = Boolean(chosenNight) && id !== bed.night;
    // While the store cannot be written, the open night has results but is not listed.
    const shown = listed || (id && open) ? id : null;
    const Kind = open ? OpenNight : EndedNight;
    if (shown !== this.#night?.id || !(this.#night instanceof Kind))
      this.#night = shown && new Kind(shown, link, this.#onChange);
    if (link.state === "live") this.#night?.follow(bed, listed);

    byId("known").classList.toggle("stored", stored);
    const absent = this.#list.nights && !listed;
    const notice = absent ? `${name} has no such night.` : "An earlier night, from the store.";
    setText(byId("stored-text"), stored ? notice : "");
    byId("to-now").href = bedLink(name);
    byId("night").hidden = stored && !listed;
    this.#commands.show(stored ? null : bed);
    showPresent(stored ? null : present(bed, link), link);
    showNeedsOf(present(bed, link), stored, link);
    this.#showNight(listed, open);
    this.#marks.show(listed, stored ? null : bed.marks.waiting_since);
    byId("run-on").hidden = !(bed.ended_night === id && bed.status.live);
    // A stub, which belongs to no sleeper, has no row. The parts of a split night share one row.
    const hasRow = (night) => night.id === bed.status.night || night.id === night.stay?.id;
    const nights = (this.#list.nights ?? []).filter(hasRow);
    byId("trend").hidden = nights.filter((night) => night.end).length < 2;
    byId("trend").href = trendUrl(name);
    const rows = nights.map((night) => nightRow(night, bed, open ? id : own?.stay?.id));
    const none = nothing("li", this.#list.problem ? `Unknown: ${this.#list.problem}.` : "None yet.");
    setChildren(byId("nights"), rows.length ? rows : [none]);
  }

  #showNight(listed, open) {
    const night = this.#night;
    const epochs = night?.epochs ?? [];
    const first = epochs.find(Boolean);
    const problem = night?.problem && `not all loaded: ${night.problem}`;
    byId("explorer").hidden = !first;
    const limits = night?.account?.limits ?? [];
    const live = "These are the live results. The report looks at them again, in hindsight.";
    setText(byId("night-basis"), first && open ? live : limits.join(" "));
    if (!first) {
      const loading = listed?.epochs && !night.loaded;
      setText(byId("night-title"), loading ? "Loading the night…" : "No results yet");
      setText(byId("night-sum"), problem || "");
      setChildren(byId("files"), []);
      return this.#explorer.show(null);
    }
    const { account } = night;
    const startS = account ? seconds(account.start) : seconds(first.start) - first.epoch * EPOCH_S;
    const until = listed?.end ? `${clock(startS)} to ${clock(seconds(listed.end))}` : null;
    const heading = open ? "This night" : `Night of ${day(startS)}`;
    setText(byId("night-title"), `${heading}, ${until ?? `from ${clock(startS)}`}`);
    const facts = [
      ...(account ? reported(account.figures) : timeSpent(epochs)),
      (account ?? first).simulated && "simulated",
      problem,
    ];
    setText(byId("night-sum"), facts.filter(Boolean).join(" · "));
    const marks = markLines(listed);
    const version = `${night.changes} ${marks.map(({ timeS }) => timeS)}`;
    this.#explorer.show({ id: night.id, version, epochs, startS, marks, terms: this.#link.terms });
    setChildren(byId("files"), listed ? fileLinks(night.id) : []);
  }
}

function showPresent(bed, link) {
  const paused = bed && pause(bed, link);
  const now = bed && [
    badge(bed),
    html("span", { class: "title" }, title(bed, link)),
    html("span", { class: "age" }, age(bed, link)),
    html("span", { class: paused ? "detail paused" : "detail" }, paused ?? bed.state.detail),
    vitals(bed, true),
  ];
  setChildren(byId("now"), now ?? []);
  const signals = new Map(link.signals.map((signal) => [signal.name, signal]));
  const rows = (bed?.sensors ?? []).map((each) => signalRow(each, signals.get(each.name), link));
  const none = link.state === "live" ? "No signal is arriving." : "The signals are unknown.";
  byId("signals").classList.toggle("many", rows.length > 4);
  setChildren(byId("signals"), rows.length ? rows : [nothing("p", none)]);
  const ranks = (bed?.ranking ?? []).map(rankRow);
  byId("sensor-ranking").hidden = ranks.length === 0;
  setChildren(byId("ranking"), ranks);
}

// The bed's current alerts are also shown beside a stored night.
function showNeedsOf({ needs }, stored, link) {
  const section = byId("bed-needs");
  section.hidden = needs.length === 0;
  setText(section.querySelector("h2"), stored ? "This bed needs a hand now" : "Needs a hand");
  setChildren(
    section.querySelector("ul"),
    needs.map((need) => needItem(need, link)),
  );
}

function reported({ time_in_bed_min: inBed, total_sleep_min: asleep, unscored_min: unscored }) {
  return [
    asleep === null ? "sleep unknown" : `${duration(60 * asleep)} asleep`,
    inBed && `${duration(60 * inBed)} in bed`,
    unscored && `${duration(60 * unscored)} no stage`,
  ];
}

// Epochs with no stage or with the label `unsure` count as neither sleep nor wake.
function timeSpent(epochs) {
  const counts = { asleep: 0, awake: 0, unsure: 0, "no stage": 0 };
  for (const message of epochs) {
    const label = message && labelOf(message);
    counts[label ? ({ W: "awake", unsure: "unsure" }[label] ?? "asleep") : "no stage"]++;
  }
  return Object.entries(counts).map(([name, n]) => n && `${duration(n * EPOCH_S)} ${name}`);
}

function fileLinks(id) {
  const downloads = Object.entries(DOWNLOADS).map(([text, name]) => {
    const href = `${fileUrl(id, name)}&download`;
    return html("a", { href, download: "", "aria-label": `Download ${text}` }, text);
  });
  const report = { class: "button", href: fileUrl(id, "report.html"), target: "_blank" };
  const review = { ...report, href: `review/?night=${encodeURIComponent(id)}` };
  return [
    html("a", report, "Open the report"),
    html("a", review, "Review on the signals"),
    html("span", {}, "Download", ...downloads),
  ];
}

function rankRow({ name, score, use }) {
  return html(
    "li",
    { class: use === "in use" ? "selected" : "" },
    html("span", {}, name),
    html("progress", { value: score, max: 1, "aria-label": `Score ${score.toFixed(2)}` }),
    html("small", {}, use),
  );
}

function nightRow({ id, start, stay, simulated }, bed, shownId) {
  const length = id === bed.status.night ? "now" : duration(stay.epochs * EPOCH_S);
  const href = bedLink(bed.name, id === bed.status.night && !bed.ended_night ? null : id);
  return html(
    "li",
    {},
    html(
      "a",
      { href, "aria-current": id === shownId },
      `${day(seconds(start))}, ${clock(seconds(start))} `,
      html("small", {}, simulated ? `simulated · ${length}` : length),
    ),
  );
}
