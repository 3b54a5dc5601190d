// A conversation: more messages as you scroll, folded text on demand, growth, the outline, find, and copying.

import { BASE, lasting } from "./connection.js";
import { $, $$, get, keys, parse, repeat, toast, withValues } from "./page.js";

const GROWTH_MS = 1000;
const TYPING_MS = 200;
const MAX_MARKS = 3000;
const thread = $("#thread");
const outline = $("#outline");
const box = $("#box");
const main = () => thread.firstElementChild;
const agent = main().dataset.agent;
const parameters = () => new URLSearchParams(location.search);
const remember = (values) => history.replaceState(null, "", withValues(location.href, values));
const numberOf = (row) => parseInt(row.dataset.numbers);
const rowOf = (number, within = main()) => $(`:scope > [data-numbers~="${number}"]`, within);
const rowsOf = (within) => $$(":scope > [data-numbers]", within);
const isBelowBar = (row) => row.getBoundingClientRect().bottom > $(".bar").offsetHeight + 40;

// Windows of messages. A subagent's is nested in its row.

const edges = new IntersectionObserver(
  (entries) => entries.forEach(({ isIntersecting, target }) => isIntersecting && extend(target)),
  { rootMargin: "600px 0px" },
);
const extending = new WeakMap();

function settle() {
  edges.disconnect();
  for (const edge of $$(".earlier, .later", thread)) edges.observe(edge);
  paintMarks();
}

function extend(edge) {
  if (!extending.has(edge)) extending.set(edge, load(edge).finally(() => extending.delete(edge)));
  return extending.get(edge);
}

/** Puts what lies beyond an edge in its place. False if there was nothing to put. */
async function load(edge) {
  const within = edge.parentElement;
  const { before = null, from = null, seen = null } = edge.dataset;
  const html = await get(withValues(within.dataset.address, { before, from, seen }));
  if (!html || !edge.isConnected) return false;
  const more = $(".window", parse(html));
  $(before ? ".later, .end" : ".earlier", more)?.remove();
  // A call that was waiting for its result is drawn again.
  if (from) for (const row of rowsOf(within)) if (numberOf(row) >= from) row.remove();
  for (const row of $$(".row", more)) if (document.getElementById(row.id)) row.remove();
  const anchor = before && edge.nextElementSibling;
  const top = anchor?.getBoundingClientRect().top;
  const staysAtStart = before && edge.getBoundingClientRect().top > innerHeight;
  edge.replaceWith(...more.children);
  if (anchor && !staysAtStart) scrollBy(0, anchor.getBoundingClientRect().top - top);
  within.dataset.count = more.dataset.count;
  settle();
  return true;
}

/** The row of a message, whose window is fetched if need be. */
async function reach(number, within = main()) {
  if (!rowOf(number, within)) {
    const html = await get(withValues(within.dataset.address, { around: number }));
    if (!html) return null;
    if (!rowOf(number, within)) within.replaceChildren(...$(".window", parse(html)).children);
    settle();
  }
  return rowOf(number, within);
}

async function goTo(number, block = "start") {
  const row = await reach(number);
  row?.focus({ preventScroll: true });
  row?.scrollIntoView({ block });
}

const filling = new WeakMap();

/** Fetches what a fold holds, once. */
function fill(details) {
  if (!details.dataset.load) return null;
  if (!filling.has(details)) {
    const job = get(details.dataset.load).then((html) => {
      if (!html) return filling.delete(details);
      const content = parse(html).firstElementChild;
      $(".body", details).replaceChildren(...(content.matches(".window") ? [content] : content.children));
      settle();
    });
    filling.set(details, job);
  }
  return filling.get(details);
}

async function unfold(row) {
  $(":scope > .clamped", row)?.classList.remove("clamped");
  $(":scope > .unclamp", row)?.remove();
  const details = $(":scope > details", row);
  if (!details) return;
  details.open = true;
  await fill(details);
}

/** A very long message is shown a part at a time. */
async function showPart(row, number, part) {
  const selector = `.long[data-of="${number}"]`;
  if (!$(selector, row) || Number($(selector, row).dataset.part) === part) return;
  const html = await get(withValues(thread.dataset.body, { agent: row.dataset.agent, m: number, part }));
  if (html) $(selector, row).replaceWith($(selector, parse(html)));
  paintMarks();
}

thread.addEventListener("toggle", ({ target }) => target.open && fill(target), true);

repeat(async () => {
  const end = $(":scope > .end", main());
  if (!end) return (await get(`${BASE}/state`)) && settle();
  const isFollowing = scrollY > 0 && end.getBoundingClientRect().bottom <= innerHeight;
  if (!(await extend(end))) return;
  if (isFollowing) main().lastElementChild.scrollIntoView({ block: "nearest" });
  $("#count").textContent = `${Number(main().dataset.count).toLocaleString("en")} messages`;
  await loadOutline();
}, GROWTH_MS);

// The outline, and the place in the address.

async function loadOutline() {
  const html = await get(outline.dataset.address);
  if (html && html !== loadOutline.shown) outline.firstElementChild.replaceChildren(parse((loadOutline.shown = html)));
  followScroll();
}

function followScroll() {
  const top = rowsOf(main()).find(isBelowBar);
  if (!top) return null;
  const current = $$("[data-number]", outline).findLast((link) => link.dataset.number <= numberOf(top));
  if (current && !current.ariaCurrent) {
    $("[aria-current]", outline)?.removeAttribute("aria-current");
    current.ariaCurrent = "location";
    outline.scrollTop = current.offsetTop - outline.clientHeight / 2;
  }
  return numberOf(top);
}

function toggleOutline(isOpen) {
  $("#show-outline").ariaExpanded = String(outline.classList.toggle("open", isOpen));
}

let scrollTimer;
addEventListener("scroll", () => {
  document.body.classList.toggle("scrolled", scrollY > 60);
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(() => {
    const top = followScroll();
    const linked = rowOf(Number(parameters().get("m")))?.getBoundingClientRect();
    const isLinkInView = linked && linked.bottom > 0 && linked.top < innerHeight;
    remember({ at: isLinkInView || (top === 1 && !parameters().has("m")) ? null : top });
  }, 150);
});

function showPlace() {
  const number = Number(parameters().get("at") ?? parameters().get("m") ?? thread.dataset.place);
  const linked = rowOf(Number(parameters().get("m")));
  $(".target", thread)?.classList.remove("target");
  linked?.classList.add("target");
  const row = rowOf(number);
  if (!row || (number === 1 && row !== linked)) return scrollTo(0, 0);
  row.scrollIntoView({ block: row === linked && row.offsetHeight < innerHeight * 0.7 ? "center" : "start" });
  if (row !== linked) return;
  row.focus({ preventScroll: true });
  bringIntoView(ranges(row, parameters().getAll("mark"))[0]);
}

/** A jump is a step of the browser's history. */
async function jump(values) {
  clearTimeout(scrollTimer);
  history.pushState(null, "", withValues(location.href, { at: null, m: null, day: null, ...values }));
  toggleOutline(false);
  await returnToPlace();
  rowOf(values.m ?? values.at)?.focus({ preventScroll: true });
}

async function returnToPlace() {
  await reach(Number(parameters().get("at") ?? parameters().get("m") ?? 1));
  showPlace();
}

// Find. The server says where the text is, since most of it is not on the page.

let places = [];
let hasMore = false;
let current = -1;
let typingTimer, request, finding;

function ranges(within, words) {
  const wanted = words.filter((word) => word.trim()).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  if (!wanted.length) return [];
  const pattern = new RegExp(wanted.join("|"), "gi");
  const found = [];
  for (const block of $$(".text", within)) {
    // A match may run over several nodes, as it does in highlighted code.
    const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
    let start = 0;
    walker.nextNode();
    const point = (offset) => {
      while (offset > start + walker.currentNode.length) (start += walker.currentNode.length), walker.nextNode();
      return [walker.currentNode, offset - start];
    };
    for (const match of block.textContent.matchAll(pattern)) {
      const range = new Range();
      range.setStart(...point(match.index));
      range.setEnd(...point(match.index + match[0].length));
      if (found.push(range) >= MAX_MARKS) return found;
    }
  }
  return found;
}

function paintMarks() {
  const words = box.value.trim() ? [box.value] : parameters().getAll("mark");
  CSS.highlights?.set("mark", new Highlight(...ranges(thread, words)));
}

function bringIntoView(range) {
  if (!range) return;
  const block = range.endContainer.parentElement.closest(".text");
  const top = () => range.getBoundingClientRect().top;
  block.scrollTop += top() - block.getBoundingClientRect().top - block.clientHeight / 2;
  if (top() < 90 || top() > innerHeight - 60) scrollBy(0, top() - innerHeight / 2);
}

async function find({ moves }) {
  request?.abort();
  request = new AbortController();
  const { signal } = request;
  const text = box.value.trim() && box.value;
  remember({ find: text });
  const answer = text ? await get(withValues($("#find").dataset.address, { q: text }), { signal }) : null;
  if (signal.aborted) return;
  ({ places, more: hasMore } = answer ? JSON.parse(answer) : { places: [], more: false });
  current = -1;
  CSS.highlights?.delete("current");
  paintMarks();
  const none = answer ? "Not found" : "";
  $("#found").textContent = places.length ? `${places.length}${hasMore ? "+" : ""} found` : none;
  if (moves) await step(1);
}

async function step(by) {
  if (!places.length) return;
  if (current < 0) {
    const top = followScroll();
    current = Math.max(places.findIndex(([name, number]) => name === agent && number >= top), 0) - (by > 0 ? 1 : 0);
  }
  const mine = (current = (current + by + places.length) % places.length);
  const [name, number, part, nth] = places[mine];
  const within = name === agent ? main() : await subagentWindow(name);
  const row = within && (await reach(number, within));
  if (!row) return;
  await unfold(row);
  await showPart(row, number, part);
  if (mine !== current) return;
  const result = numberOf(row) === number ? null : $(".result", row);
  result?.removeAttribute("hidden");
  const found = ranges(result ?? row, [box.value]);
  const range = found[Math.min(nth, found.length - 1)];
  CSS.highlights?.set("current", Object.assign(new Highlight(...(range ? [range] : [])), { priority: 1 }));
  range ? bringIntoView(range) : row.scrollIntoView({ block: "center" });
  if (document.activeElement !== box && !$("#find").contains(document.activeElement)) row.focus({ preventScroll: true });
  $("#found").textContent = `${mine + 1} of ${places.length}${hasMore ? "+" : ""}`;
}

async function subagentWindow(name) {
  const selector = `:scope > .subagent[data-thread="${CSS.escape(name)}"]`;
  if (!$(selector, main())) {
    const html = await get(withValues(main().dataset.address, { beside: name }));
    if (html) main().replaceChildren(...$(".window", parse(html)).children);
  }
  const row = $(selector, main());
  if (row) await unfold(row);
  return row && $(".window", row);
}

box.addEventListener("input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => ((typingTimer = null), (finding = find({ moves: true }))), TYPING_MS);
});
box.addEventListener("keydown", async (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  if (typingTimer) {
    clearTimeout(typingTimer);
    typingTimer = null;
    finding = find({ moves: true });
  } else {
    await finding;
    step(event.shiftKey ? -1 : 1);
  }
});

// Copying, clicks and keys.

async function copy(text, what) {
  // Safari lets the clipboard be written only straight after a click, so it is handed the text still to come.
  const blob = Promise.resolve(text).then((ready) =>
    ready === null ? Promise.reject() : new Blob([ready], { type: "text/plain" }),
  );
  try {
    await navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })]);
    toast(`Copied ${what}`);
  } catch {
    toast("Nothing was copied");
  }
}

const clicks = {
  "[data-copy]": (button) => copy(button.dataset.copy, "the resume command"),
  "[data-copy-from]": (button) => copy(get(button.dataset.copyFrom), "the message"),
  "[data-step]": (button) => step(Number(button.dataset.step)),
  "[data-to-part]": async (button) => {
    const row = button.closest(".row");
    await showPart(row, Number(button.closest(".long").dataset.of), Number(button.dataset.toPart));
    row.focus({ preventScroll: true });
  },
  "[data-number]": (link) => jump({ at: link.dataset.number }),
  "#thread > .window > [data-numbers] > .tools a": (link) => jump({ m: numberOf(link.closest(".row")) }),
  ".unclamp": (button) => unfold(button.closest(".row")),
  ".earlier, .later": extend,
  "#start": () => jump({}),
  "#end": async () => {
    await jump({ at: main().dataset.count });
    scrollTo(0, document.body.scrollHeight);
  },
  "#show-outline": () => toggleOutline(),
};

document.addEventListener("click", (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  for (const [selector, act] of Object.entries(clicks)) {
    const element = event.target.closest(selector);
    if (element) return event.preventDefault(), act(element);
  }
});

const focusedRow = () => document.activeElement.closest(".row");

async function moveAmongRows(by) {
  const visible = () => $$(".row", thread).filter((row) => !row.parentElement.closest("details:not([open])"));
  const from = focusedRow();
  const neighbour = by > 0 ? from?.nextElementSibling : from?.previousElementSibling;
  if (neighbour?.matches(".earlier, .later")) await extend(neighbour);
  const next = from ? visible()[visible().indexOf(from) + by] : visible().find(isBelowBar);
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: next.offsetHeight > innerHeight * 0.7 ? "start" : "nearest" });
}

function moveAmongPrompts(by) {
  const focused = document.activeElement.closest("#thread > .window > [data-numbers]");
  const here = focused ? numberOf(focused) : followScroll();
  const numbers = $$("[data-number]", outline).map((link) => Number(link.dataset.number));
  const next = by > 0 ? numbers.find((number) => number > here) : numbers.findLast((number) => number < here);
  if (next) goTo(next);
}

Object.assign(keys, {
  j: () => void moveAmongRows(1),
  k: () => void moveAmongRows(-1),
  J: () => moveAmongPrompts(1),
  K: () => moveAmongPrompts(-1),
  n: () => void step(1),
  N: () => void step(-1),
  g: () => $("#start").click(),
  G: () => $("#end").click(),
  c: () => focusedRow()?.querySelector(":scope > .tools [data-copy-from]")?.click(),
  l: () => focusedRow() && copy(lasting($(":scope > .tools a", focusedRow()).href), "the link"),
  r: () => $("#resume")?.click(),
  Enter: ({ target }) => {
    if (!target.matches(".row")) return "ignored";
    const details = $(":scope > details", target);
    if (details?.open) details.open = false;
    else unfold(target);
  },
  Escape: () => {
    if (outline.matches(".open")) return toggleOutline(false);
    if (!box.value) return location.assign(sessionStorage.getItem("list") ?? `${BASE}/`);
    box.value = "";
    find({ moves: false });
  },
});

history.scrollRestoration = "manual";
addEventListener("popstate", returnToPlace);
if (!matchMedia("(min-width: 1360px)").matches) for (const each of $$(".about details")) each.open = false;
showPlace();
settle();
loadOutline();
if (box.value) finding = find({ moves: false });
