// The "Needs a hand" list: a line for each bed with alerts and for each of the daemon's own alerts,
// the most harmful first. The API calls the alerts `needs`, and an alert's remedy its `cure`.

import { byId, html, nothing, setChildren, setText, withCode } from "./dom.js";
import { bedName } from "./names.js";
import { bedLink, since } from "./words.js";

// These limits keep every bed in view. With more than FEW_NEEDS alerts, the remedies are listed
// after the beds. With more than FEW_BEDS beds, each gets only one line.
const FEW_NEEDS = 3;
const FEW_BEDS = 4;

// The daemon has ranked each bed's alerts by harm. Beds of one rank keep the ward's order.
export function needyBeds(link) {
  const beds = link.state === "live" ? [...link.beds.values()] : [];
  return beds.filter((bed) => bed.needs.length).sort((a, b) => a.needs[0].rank - b.needs[0].rank);
}

const cure = (text) => text && html("small", { class: "cure" }, ...withCode(text));

export const needItem = (need, link, kind = "") =>
  html(
    "li",
    { class: need.urgent ? "urgent" : kind },
    html("span", {}, ...withCode(`${need.text} ${since(need.since, link.now)}`)),
    cure(need.cure),
  );

export function showNeeds(link) {
  const own = link.state === "live" ? link.needs : [];
  const beds = needyBeds(link);
  const count = own.length + beds.length;
  const roomy = own.length + beds.flatMap((bed) => bed.needs).length <= FEW_NEEDS;
  const bedItems = (urgent) =>
    beds.filter((bed) => bed.needs[0].urgent === urgent).map((bed) => bedItem(bed, link, roomy));
  const items = [
    ...bedItems(true),
    ...own.map((need) => needItem(roomy ? need : { ...need, cure: "" }, link, "daemon")),
    ...bedItems(false),
    ...(roomy ? [] : sharedCures(own, beds)),
  ];
  const none = nothing("li", link.state === "live" ? "Nothing." : "Unknown.");
  byId("needs").classList.toggle("calm", count === 0);
  byId("needs").classList.toggle("crowded", count > FEW_BEDS);
  setText(byId("needs-title"), count ? `▲ Needs a hand (${count})` : "Needs a hand");
  setChildren(byId("needs").querySelector("ul"), count ? items : [none]);
}

function bedItem({ name, needs }, link, withCures) {
  const [first, ...others] = needs;
  const texts = [`${first.text} ${since(first.since, link.now)}`, ...others.map((n) => n.text)];
  const cures = withCures ? [...new Set(needs.map((need) => need.cure))] : [];
  return html(
    "li",
    { class: first.urgent ? "urgent" : "" },
    html(
      "a",
      { href: bedLink(name) },
      bedName(name, link),
      html("span", {}, ...withCode(` ${texts.join(" · ")}`)),
      others.length > 0 && html("small", { class: "more" }, ` ${needs.length} faults`),
    ),
    ...cures.map(cure),
  );
}

function sharedCures(own, beds) {
  const namesByCure = new Map();
  for (const { name, needs } of beds)
    for (const { cure: text } of needs.filter((need) => need.cure))
      namesByCure.set(text, (namesByCure.get(text) ?? new Set()).add(name));
  const whose = (names) => (names.size > FEW_BEDS ? `${names.size} beds` : [...names].join(", "));
  return [
    ...own.map((need) => need.cure),
    ...[...namesByCure].map(([text, names]) => `${whose(names)}: ${text}`),
  ].map((text) => html("li", { class: "shared" }, cure(text)));
}
