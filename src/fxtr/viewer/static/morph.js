// Makes the page match a newer copy of itself by changing only what differs, so that focus,
// scrolling, opened sections and half-typed text all stay as the reader left them.

const identity = (node) => node.dataset?.key ?? node.getAttribute?.("name") ?? null;

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  const value = fresh.value;
  copyAttributes(old, fresh);
  const isInUse = old === document.activeElement;
  if (!(isInUse && old.matches("select"))) morphChildren(old, fresh);
  if (!isInUse && old.matches("input, select")) old.value = value;
}

function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const wanted = fresh.getAttribute(name);
    if (name === "open" || wanted === old.getAttribute(name)) continue;
    if (wanted === null) old.removeAttribute(name);
    else old.setAttribute(name, wanted);
  }
}

function morphChildren(old, fresh) {
  // Children pair up by their kind and key, in order.
  const kind = (node) => `${node.nodeName} ${identity(node)}`;
  const spare = new Map();
  for (const child of old.childNodes) {
    if (!spare.has(kind(child))) spare.set(kind(child), []);
    spare.get(kind(child)).push(child);
  }
  const children = [...fresh.childNodes].map((child) => {
    const twin = spare.get(kind(child))?.shift();
    if (twin) morph(twin, child);
    return twin ?? child;
  });
  for (const unused of spare.values()) unused.forEach((child) => child.remove());

  // Moving an element would take its focus, so the others move around the one that has it.
  let place = old.firstChild;
  for (const child of children) {
    if (child === place || child.contains(document.activeElement)) place = child.nextSibling;
    else old.insertBefore(child, place);
  }
}
