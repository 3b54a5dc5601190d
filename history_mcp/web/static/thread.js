// A thread's rows: more of them as you scroll, folded text on demand, and growth. A subagent's are nested in its row.

import { get } from "./connection.js";
import { $, $$, isInView, onClick, withValues } from "./dom.js";
import { parse, preparations, setOpen, updateChildren, updatePage } from "./live.js";

// When a thread changes, this many messages on each side of the view are drawn again, and the rest are dropped.
const KEPT_MESSAGES = 150;
const PAST_THE_END = 1e11;

export const thread = $("#thread");
export const mainWindow = () => $(":scope > .window", thread);
export const numberOf = (row) => parseInt(row.dataset.numbers);
export const rowOf = (number, within = mainWindow()) => $(`:scope > [data-numbers~="${number}"]`, within);
export const rowsOf = (within) => $$(":scope > [data-numbers]", within);
export const shownRows = () => $$(".row", thread).filter((row) => !row.parentElement.closest("details:not([open])"));

// Changes are made one at a time, so that a slow answer cannot undo a later one.
let queue = Promise.resolve();
const inTurn = (job) => (queue = queue.then(job, job));

const edges = new IntersectionObserver(
  (entries) => entries.forEach(({ isIntersecting, target }) => isIntersecting && extend(target)),
  { rootMargin: "600px 0px" },
);

// Counting the places that an edit changed takes a replay of its file, so it waits until the edit is in view.
const counts = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) if (isIntersecting && target.dataset.count) showCount(target);
});

async function showCount(tag) {
  const address = tag.dataset.count;
  delete tag.dataset.count;
  const count = await get(address);
  if (count) Object.assign(tag, { textContent: `×${count}`, title: `Occurrences replaced: ${count}` });
}

/** Call after any change to the rows. Other scripts listen for its "drawn" event. */
export function drawn() {
  edges.disconnect();
  for (const edge of $$(".earlier, .later", thread)) edges.observe(edge);
  counts.disconnect();
  for (const tag of $$("[data-count]", thread)) counts.observe(tag);
  thread.dispatchEvent(new Event("drawn"));
}

/** Makes a change, while what is being read stays where it is on the screen. */
function keepingPlace(change) {
  const anchor = shownRows().find((row) => !row.matches(".subagent:has(> [open])") && isInView(row));
  const top = anchor?.getBoundingClientRect().top;
  const isAtStart = scrollY === 0 && !$(":scope > .earlier", mainWindow());
  change();
  if (anchor?.isConnected && !isAtStart) scrollBy(0, anchor.getBoundingClientRect().top - top);
  drawn();
}

/** Puts the rows that lie beyond an edge in its place. */
export function extend(edge) {
  return inTurn(async () => {
    if (!edge.isConnected) return;
    const { before = null, from = null } = edge.dataset;
    const html = await get(withValues(edge.parentElement.dataset.address, { before, from }));
    if (!html) return;
    const more = $(".window", parse(html));
    $(before ? ".later, .end" : ".earlier", more)?.remove();
    // Subagents are placed by time, which can run backwards.
    for (const row of $$(".subagent", more)) if (document.getElementById(row.id)) row.remove();
    keepingPlace(() => edge.replaceWith(...more.children));
  });
}

/** Unless `find` gives a row already, shows the window that `values` name. Returns what `find` gives then. */
function showWindow(within, values, find) {
  return inTurn(async () => {
    const html = !find() && (await get(withValues(within.dataset.address, values)));
    if (html) {
      updateChildren(within, $(".window", parse(html)));
      drawn();
    }
    return find();
  });
}

/** The row of a message, which is fetched if need be. */
export function reach(number, within = mainWindow()) {
  return showWindow(within, { around: number }, () => rowOf(number, within));
}

/** The line that ends the conversation, which is fetched if need be. */
export function reachEnd() {
  return showWindow(mainWindow(), { around: PAST_THE_END }, () => $(":scope > .end", mainWindow()));
}

/** The window of a subagent's rows, unfolded. */
export async function reachSubagent(agent) {
  const find = () => $(`:scope > [data-thread="${CSS.escape(agent)}"]`, mainWindow());
  const row = await showWindow(mainWindow(), { beside: agent }, find);
  if (row) await unfold(row);
  return row && $(".window", row);
}

/** The range of messages to draw again in a window: those that it has near the view, and any new ones. */
function rangeOf(within) {
  const rows = rowsOf(within);
  if (!rows.length) return { from: 1, to: KEPT_MESSAGES };
  const top = rows.find((row) => row.getBoundingClientRect().bottom > 0) ?? rows.at(-1);
  const bottom = rows.findLast((row) => row.getBoundingClientRect().top < innerHeight) ?? top;
  const first = $(":scope > .earlier", within)?.dataset.before ?? 1;
  const last = ($(":scope > .later", within)?.dataset.from ?? Infinity) - 1;
  return { from: Math.max(first, numberOf(top) - KEPT_MESSAGES), to: Math.min(last, numberOf(bottom) + KEPT_MESSAGES) };
}

const loadedVersions = new WeakMap();

/** Fetches what a fold holds, unless it has that already. */
function fill(body) {
  return inTurn(async () => {
    const { load, version } = body.dataset;
    if (!load || !body.isConnected || loadedVersions.get(body) === version) return;
    const nested = $(":scope > .window", body);
    const html = await get(withValues(load, nested ? rangeOf(nested) : {}));
    if (!html) return;
    loadedVersions.set(body, version);
    keepingPlace(() => updateChildren(body, parse(html)));
  });
}

const shownWhole = new Set(); // ids of the tall rows that the person has asked to see all of

function restoreWhole(root) {
  for (const row of $$(".said", root)) row.classList.toggle("whole", shownWhole.has(row.id));
}

export async function unfold(row) {
  shownWhole.add(row.id);
  restoreWhole(row.parentElement);
  const details = $(":scope > details", row);
  if (!details) return;
  setOpen(details, true);
  await fill($(".body", details));
}

/** A very long block is shown a page at a time. Returns the block as it then is. */
export async function showPage(block, page) {
  if (Number(block.dataset.page) === page) return block;
  const row = block.closest(".row");
  const values = { agent: row.dataset.agent, m: numberOf(row), block: Number(block.dataset.block) + 1, page };
  const html = await get(withValues(thread.dataset.body, values));
  if (!html) return block;
  const fresh = $(".block", parse(html));
  block.replaceWith(fresh);
  drawn();
  return fresh;
}

/** Makes the page equal to a fresh one. A person who is looking at the end is kept at the end. */
export async function refresh() {
  let isFollowing = false;
  await inTurn(async () => {
    const html = await get(withValues(location.href, rangeOf(mainWindow())));
    const end = $(":scope > .end", mainWindow());
    isFollowing = html && scrollY > 0 && end?.getBoundingClientRect().bottom <= innerHeight;
    if (html) keepingPlace(() => updatePage(html));
  });
  if (isFollowing) (await reachEnd())?.scrollIntoView({ block: "nearest" });
}

preparations.push(restoreWhole);
thread.addEventListener("toggle", ({ target }) => target.matches(".row > [open]") && fill($(".body", target)), true);
thread.addEventListener("drawn", () => {
  for (const body of $$("[open] > [data-load]", thread)) {
    if (loadedVersions.get(body) !== body.dataset.version) fill(body);
  }
});
onClick(".earlier, .later", extend);
onClick(".show-all", async (button) => {
  const row = button.closest(".row");
  await unfold(row);
  row.focus({ preventScroll: true });
});
onClick("[data-to-page]", async (button) => {
  const row = button.closest(".row");
  await showPage(button.closest(".block"), Number(button.dataset.toPage));
  row.focus({ preventScroll: true });
});
