// Chooses the screen from the URL, and redraws it whenever the data change.

import { BedPage } from "./bed.js";
import { byId, setText } from "./dom.js";
import { Link, fileUrl } from "./link.js";
import { needyBeds, showNeeds } from "./needs.js";
import { traceChoices } from "./signals.js";
import { pause } from "./summary.js";
import { census, showWard } from "./ward.js";
import { bedLink, exactClock } from "./words.js";

const link = new Link(show);
const bedPage = new BedPage(link, show);

// The URL's fragment is `#/<bed>` or `#/<bed>/<night id>`
function route() {
  try {
    const [, bed, ...night] = location.hash.split("/").map(decodeURIComponent);
    return { bed: bed || null, night: night.join("/") || null };
  } catch {
    return { bed: null, night: null };
  }
}

// The header's alert is one line in a fixed place, so that nothing moves when it appears.
function alertText() {
  if (link.state === "lost") {
    const since = link.heardAt ? ` since ${exactClock(link.heardAt)}` : "";
    return `No connection to hypnod${since}. Nothing here is current.`;
  }
  const [first, ...others] = link.state === "live" ? link.needs : [];
  return first ? `▲ ${first.text}${others.length ? ` (and ${others.length} more)` : ""}` : "";
}

// On a bed's screen, the header shows the ward's most urgent alert if one concerns a sleeper.
// Otherwise it counts the other beds that have alerts.
function needsElsewhere(needy, shown) {
  const [worst] = needy;
  if (worst?.needs[0].urgent) {
    const more = needy.length > 1 ? ` (+${needy.length - 1})` : "";
    const text = `▲ ${pause(worst, link) ?? worst.needs[0].text}: ${worst.name}${more}`;
    return { text, href: bedLink(worst.name) };
  }
  const count = needy.filter(({ name }) => name !== shown).length;
  const text = `▲ ${count} other ${count > 1 ? "beds need" : "bed needs"} a hand`;
  return count ? { text, href: "#/" } : null;
}

function show() {
  if (link.state === "signed-out") return signOut();
  if (link.state === "leaving") return leave();
  const { bed, night } = route();
  const alert = alertText();
  const needy = needyBeds(link);
  const elsewhere = bed ? needsElsewhere(needy, bed) : null;
  const lost = link.state === "lost" && "Not connected";
  const urgent = needy[0]?.needs[0].urgent && `▲ ${needy[0].name}`;
  document.title = [lost, urgent, bed, "hypnod"].filter(Boolean).join(" · ");
  document.body.dataset.link = link.state;
  byId("alert").hidden = !alert;
  setText(byId("alert"), alert);
  byId("link").hidden = Boolean(alert);
  setText(byId("link"), link.state === "live" ? "● Live" : "○ Connecting…");
  byId("census").hidden = Boolean(elsewhere);
  setText(byId("census"), census(link));
  byId("others").hidden = !elsewhere;
  byId("others").classList.toggle("urgent", Boolean(urgent));
  byId("others").href = elsewhere?.href ?? "#/";
  setText(byId("others"), elsewhere?.text ?? "");
  byId("ward").hidden = Boolean(bed);
  byId("bed").hidden = !bed;
  if (bed) return bedPage.show(bed, night);
  bedPage.hide();
  showWard(link);
  showNeeds(link);
}

// The elements are removed and not merely hidden, so that no patient data stay in the page.
function signOut() {
  for (const id of ["ward", "bed", "census", "others", "link", "alert"]) byId(id)?.remove();
  document.title = "Signed out · hypnod";
  document.body.dataset.link = link.state;
  byId("signed-out").hidden = false;
}

function leave() {
  setText(byId("link"), "The night is over. Opening its report…");
}

function navigate() {
  link.watch(route().bed, traceChoices().filters);
  show();
}

link.onReport = (night) => location.assign(fileUrl(night, "report.html"));
addEventListener("hashchange", () => {
  navigate();
  scrollTo(0, 0);
});
addEventListener("resize", show);
byId("find").addEventListener("input", show);
byId("trace-choices").addEventListener("change", navigate);
byId("sign-in").addEventListener("click", () => location.reload());
navigate();
