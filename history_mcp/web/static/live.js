// Keeping an open page equal to a fresh one, without disturbing what the person is doing in it.

import { get, repeat } from "./connection.js";
import { $, $$ } from "./dom.js";

const chosenFolds = new Map(); // whether each <details> that the person has opened or shut is open, by its id

export function setOpen(details, isOpen) {
  chosenFolds.set(details.id, isOpen);
  details.open = isOpen;
}

document.addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details) chosenFolds.set(details.id, !details.open);
});

/** A fold with data-open-from starts open in a window of at least that width. */
function restoreFolds(root) {
  for (const details of $$("details[data-open-from]", root)) details.open = innerWidth >= details.dataset.openFrom;
  for (const details of $$("details", root)) details.open = chosenFolds.get(details.id) ?? details.open;
}

/** What is done to fetched HTML before it is shown, so that it keeps the person's choices. Scripts add to the list. */
export const preparations = [restoreFolds];

/** The server has escaped all that came from history. */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  for (const prepare of preparations) prepare(template.content);
  return template.content;
}

/**
 * Makes an element equal to a fresh one. What is the same is not touched, and so keeps its focus, selection and scroll.
 * An element whose data-version is the same is left alone. One with data-load has its content fetched separately.
 */
function update(old, fresh) {
  if ((fresh.dataset.version && old.dataset.version === fresh.dataset.version) || old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (!fresh.dataset.load) updateChildren(old, fresh);
}

export function updateChildren(old, fresh) {
  const key = (element) => `${element.tagName} ${element.id || element.classList[0]}`;
  const unmatched = Map.groupBy(old.children, key);
  const wanted = [...fresh.childNodes].map((node) => {
    const existing = node instanceof Element && unmatched.get(key(node))?.shift();
    if (existing) update(existing, node);
    return existing || node;
  });
  const kept = new Set(wanted);
  for (const node of [...old.childNodes]) if (!kept.has(node)) node.remove();
  let next = old.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

/** Updates each element that is marked data-live, from a fresh copy of the page or of a part of it. */
export function updatePage(html) {
  const focused = document.activeElement;
  for (const fresh of $$("[data-live]", parse(html))) {
    const old = document.getElementById(fresh.id);
    if (old) update(old, fresh);
  }
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // moving an element blurs it
}

/**
 * Calls `refresh` whenever the server's state differs from the page's, and once more afterwards, since the index trails
 * the store. A page with no state stays as it is, but still notices that the reader has stopped.
 */
export function follow(refresh, milliseconds) {
  let hadChanged = false;
  repeat(async () => {
    const state = $("#state");
    const current = await get(state.dataset.address);
    if (current === null) return;
    if (current === "gone") return location.reload();
    const hasChanged = Boolean(state.value) && current !== state.value;
    if (hasChanged || hadChanged) await refresh();
    hadChanged = hasChanged;
  }, milliseconds);
}

restoreFolds(document);
