// Keeps the part of a page that is marked `data-live` current, with the query that it names.
// Everything works without it.
// It changes only what differs, so that the focus, a selection and a screen reader's place stay put.
"use strict";

const INTERVAL = 2000;
const DEADLINE = 10000;
const region = document.querySelector("[data-live]");

function patch(old, fresh) {
  // Both clicks of a double click must send the same `once`, even with a refresh between them.
  if (old.isEqualNode(fresh) || (old.name === "once" && fresh.name === "once")) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  arrange(old, matchChildren(old, fresh));
}

// The children that `old` should have: its own where they correspond, by id or else in order.
function matchChildren(old, fresh) {
  const keyOf = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const spare = new Map();
  for (const child of old.childNodes) spare.set(keyOf(child), [...(spare.get(keyOf(child)) ?? []), child]);
  return [...fresh.childNodes].map((child) => {
    const own = spare.get(keyOf(child))?.shift();
    if (own) patch(own, child);
    return own ?? child;
  });
}

// Moving a node takes the focus from it, so the others are moved around the one that has it.
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let place = parent.firstChild;
  for (const child of children) {
    if (child === place || child.contains(document.activeElement)) place = child.nextSibling;
    else parent.insertBefore(child, place);
  }
}

async function refresh() {
  const response = await fetch(location.pathname + region.dataset.live, { signal: AbortSignal.timeout(DEADLINE) });
  if (response.redirected) return "Signed out. Load the page again.";
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(region.id);
  if (!fresh) return "This is out of date. Load the page again.";
  patch(region, fresh);
  return "";
}

async function keepCurrent() {
  if (!region.hasAttribute("data-live")) {
    document.getElementById("live").hidden = true;
    return;
  }
  if (document.getElementById("live-switch").checked && !document.hidden) {
    const trouble = await refresh().catch(() => "The console does not answer, so this is out of date.");
    const status = document.getElementById("live-trouble");
    if (status.textContent !== trouble) status.textContent = trouble;
  }
  setTimeout(keepCurrent, INTERVAL);
}

if (region) {
  document.getElementById("live").hidden = false;
  setTimeout(keepCurrent, INTERVAL);
}
