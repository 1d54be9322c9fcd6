// All beds, one line each.

import { byId, html, setChildren, setText, svg, unseen } from "./dom.js";
import { bedName } from "./names.js";
import { age, badge, pause, present, title, vitals } from "./summary.js";
import { bedLink, rowsOf } from "./words.js";

const RECENT_EPOCHS = 120;
const MANY_BEDS = 12;

let cards = new Map();

export function showWard(link) {
  const names = [...link.beds.keys()];
  if (names.join("/") !== [...cards.keys()].join("/")) {
    const newCard = (name) => ({ node: html("a", { class: "card", href: bedLink(name) }) });
    cards = new Map(names.map((name) => [name, cards.get(name) ?? newCard(name)]));
    byId("beds").replaceChildren(byId("columns"), ...[...cards.values()].map(({ node }) => node));
  }
  const find = byId("find");
  find.hidden = names.length <= MANY_BEDS;
  byId("ward").classList.toggle("many", !find.hidden);
  const sought = find.hidden ? "" : find.value.trim().toLowerCase();
  for (const [name, card] of cards) {
    card.node.hidden = !name.toLowerCase().includes(sought);
    update(card, link.beds.get(name), link);
  }
}

// With hundreds of beds, a line is rebuilt only when its content has changed.
function update(card, described, link) {
  const bed = present(described, link);
  const paused = pause(bed, link);
  const look = `${link.state} ${paused} ${link.beds.size}`;
  if (card.described !== described || card.look !== look) {
    Object.assign(card, { described, look });
    const needy = bed.needs.length > 0;
    const { caveat, detail } = bed.state;
    card.node.classList.toggle("needy", needy);
    card.node.classList.toggle("urgent", needy && bed.needs[0].urgent);
    card.node.classList.toggle("paused", Boolean(paused));
    card.node.classList.toggle("measured", Boolean(bed.vitals));
    setChildren(card.node, [
      html("span", { class: "flag" }, needy && "▲", needy && unseen("Needs a hand: ")),
      html(
        "span",
        { class: "name" },
        bedName(bed.name, link),
        bed.status.simulated && html("i", { class: "tag" }, " sim", html("span", {}, "ulated")),
      ),
      badge(bed),
      html(
        "span",
        { class: "words" },
        html("span", { class: "title" }, paused ?? title(bed, link)),
        !paused && html("small", { class: "caveat" }, caveat),
        html("small", { class: "detail" }, paused ? "Check the sleeper" : detail),
      ),
      vitals(bed, false),
      lastHour(bed.recent_labels, link.terms),
      html("span", { class: "age" }),
    ]);
  }
  setText(card.node.lastChild, age(bed, link));
}

// A label that leaves several stages open is drawn over all of their rows.
function lastHour(labels, terms) {
  const first = RECENT_EPOCHS - labels.length;
  const paths = { exact: "", coarse: "", unsure: "" };
  labels.forEach((label, index) => {
    if (!label || label === labels[index - 1]) return;
    let width = 1;
    while (labels[index + width] === label) width++;
    const [top, bottom] = rowsOf(label, terms);
    const kind = label === "unsure" ? label : top === bottom ? "exact" : "coarse";
    paths[kind] += `M${first + index} ${top}h${width}V${bottom + 1}h${-width}z`;
  });
  const frame = { viewBox: `0 0 ${RECENT_EPOCHS} 5`, preserveAspectRatio: "none" };
  return svg(
    "svg",
    { class: "hour", "aria-hidden": "true", ...frame },
    ...Object.entries(paths).map(([kind, d]) => svg("path", { class: `as-${kind}`, d })),
  );
}

export function census(link) {
  if (link.state !== "live") return "";
  const { asleep, awake, unsure, no_stage: noStage } = link.census;
  return [
    `${link.beds.size} ${link.beds.size === 1 ? "bed" : "beds"}`,
    `${asleep} asleep`,
    `${awake} awake`,
    unsure && `${unsure} unsure`,
    `${noStage} no stage`,
  ]
    .filter(Boolean)
    .join(" · ");
}
