// Draws a bed's name. Where space is short, only the parts that other names share are truncated.

import { html } from "./dom.js";

const wordsOf = (name) => name.split(/(?<=[-_.])|(?<=\D)(?=\d)/);
const SHORTEST_OWN = 6;

let known = { key: null, parts: new Map() };

function sharedCount(lists) {
  if (lists.length < 2) return 0;
  const [first] = lists;
  const differs = first.findIndex((word, place) => lists.some((list) => list[place] !== word));
  return differs < 0 ? first.length - 1 : differs;
}

// Splits names that begin with the same word into a common prefix, their own part and a common suffix.
function split(names) {
  const families = new Map();
  for (const words of names.map(wordsOf)) {
    if (!families.has(words[0])) families.set(words[0], []);
    families.get(words[0]).push(words);
  }
  const parts = new Map();
  for (const family of families.values()) {
    const head = sharedCount(family);
    const tail = sharedCount(family.map((words) => words.slice(head).reverse()));
    for (const words of family) {
      const to = words.length - Math.max(tail, 0);
      let from = head;
      while (from > 0 && words.slice(from, to).join("").length < SHORTEST_OWN) from--;
      const pieces = [words.slice(0, from), words.slice(from, to), words.slice(to)];
      parts.set(words.join(""), pieces.map((piece) => piece.join("")));
    }
  }
  return parts;
}

export function bedName(name, link) {
  if (known.key !== link.beds) known = { key: link.beds, parts: split([...link.beds.keys()]) };
  const [head, own, tail] = known.parts.get(name) ?? ["", name, ""];
  const shared = (text) => text && html("span", { class: "shared" }, text);
  const parts = [shared(head), html("span", { class: "own" }, own), shared(tail)];
  return html("b", { class: "bed-name", title: name }, ...parts);
}
