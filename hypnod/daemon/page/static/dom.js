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

// Replaces only the children that differ, so that focus, scrolling and a click under way survive.
export function setChildren(node, children) {
  const wanted = children.filter(Boolean);
  const old = [...node.children];
  wanted.forEach((child, index) => {
    if (!old[index]) node.append(child);
    else if (!old[index].isEqualNode(child)) old[index].replaceWith(child);
  });
  for (const surplus of old.slice(wanted.length)) surplus.remove();
}
