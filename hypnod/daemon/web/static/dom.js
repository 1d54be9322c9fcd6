// Everything on the page is built here, from text nodes, so no name can become markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setAttributes(node, model) {
  for (const { name } of [...node.attributes])
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes)
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
}

// Changes only what differs, so that focus, scrolling and a click under way survive.
export function setChildren(node, children) {
  const wanted = children.filter(Boolean);
  const old = [...node.childNodes];
  wanted.forEach((child, index) => {
    const own = old[index];
    if (!own) node.append(child);
    else if (own.nodeName !== child.nodeName) own.replaceWith(child);
    else if (own.nodeType === Node.TEXT_NODE) setText(own, child.data);
    else {
      setAttributes(own, child);
      setChildren(own, [...child.childNodes]);
    }
  });
  for (const surplus of old.slice(wanted.length)) surplus.remove();
}

// The daemon's texts have commands and settings between backticks, which become <code> elements.
export const withCode = (text) =>
  text
    .split(/`([^`]+)`/)
    .map((part, place) => part && (place % 2 ? html("code", {}, part) : new Text(part)));

export const nothing = (tag, text) => html(tag, { class: "nothing" }, text);

export const unseen = (text) => html("span", { class: "unseen" }, text);
