// Find within a conversation, and the words that a search result marks. web/finding.py says where the text is.

import { get } from "./connection.js";
import { $, $$, isInView, onClick, withValues } from "./dom.js";
import { setOpen } from "./live.js";
import { mainWindow, numberOf, reach, reachSubagent, rowsOf, showPage, thread, unfold } from "./thread.js";

const TYPING_MS = 200;
const MAX_HIGHLIGHTS = 3000;
const box = $("#box");
let found = { places: [], more: false };
let current = -1; // the index of the place that is shown
let typingTimer = null;
let request, finding;

export const markedWords = () => new URLSearchParams(location.search).getAll("mark");

/** Where any of the words stand in an element's text, in any case. A run of spaces is one space, as on the screen. */
export function ranges(within, words) {
  const escaped = words.filter((word) => word.trim()).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  if (!escaped.length) return [];
  const pattern = new RegExp(escaped.join("|").replace(/[ \t]+/g, "[ \\t]+"), "giu");
  const matches = [];
  for (const text of $$(".text", within)) {
    // A match may run over several nodes, as it does across bold text or in highlighted code.
    const nodes = document.createTreeWalker(text, NodeFilter.SHOW_TEXT);
    let node = nodes.nextNode();
    let nodeStart = 0;
    const point = (offset, isStart) => {
      while (offset + isStart > nodeStart + node.length) {
        nodeStart += node.length;
        node = nodes.nextNode();
      }
      return [node, offset - nodeStart];
    };
    for (const match of text.textContent.matchAll(pattern)) {
      const range = new Range();
      range.setStart(...point(match.index, true));
      range.setEnd(...point(match.index + match[0].length, false));
      if (matches.push(range) >= MAX_HIGHLIGHTS) return matches;
    }
  }
  return matches;
}

/** Opens the fold that hides a range, and scrolls to it: within its block, and then the window. */
export function bringIntoView(range) {
  const element = range.endContainer.parentElement;
  if (element.closest(".minor")) setOpen(element.closest(".minor"), true);
  const top = () => range.getBoundingClientRect().top;
  const scroller = element.closest(".text > :is(pre, .diff)");
  if (scroller) scroller.scrollTop += top() - scroller.getBoundingClientRect().top - scroller.clientHeight / 2;
  if (element.closest("table")) element.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (top() < 90 || top() > innerHeight - 60) scrollBy(0, top() - innerHeight / 2);
}

/** The current place's range, if its block is on the page. */
function currentRange() {
  if (current < 0) return null;
  const [agent, number, index, page, match] = found.places[current];
  const row = `[data-agent="${CSS.escape(agent)}"][data-numbers~="${number}"]`;
  const block = $(`${row} [data-block="${index}"][data-page="${page}"]`, thread);
  return block && ranges(block, [box.value])[match];
}

function paint() {
  CSS.highlights?.set("mark", new Highlight(...ranges(thread, box.value.trim() ? [box.value] : markedWords())));
  const range = currentRange();
  CSS.highlights?.set("current", Object.assign(new Highlight(...(range ? [range] : [])), { priority: 1 }));
}

function showCount() {
  const total = `${found.places.length}${found.more ? "+" : ""}`;
  const count = current < 0 ? `${total} found` : `${current + 1} of ${total}`;
  $("#found").textContent = !box.value.trim() ? "" : found.places.length ? count : "Not found";
}

/** Asks where the box's text is. The current place stays current if it is still among them. */
async function look() {
  request?.abort();
  request = new AbortController();
  const { signal } = request;
  const address = withValues($("#find").dataset.address, { q: box.value });
  const answer = box.value.trim() ? await get(address, { signal }) : '{"places": []}';
  if (signal.aborted || answer === null) return false;
  const shown = String(found.places[current]);
  found = JSON.parse(answer);
  current = found.places.findIndex((place) => String(place) === shown);
  paint();
  showCount();
  return true;
}

/** Looks again after new text has arrived. It waits for a find that is under way, which looking would cancel. */
export async function lookAgain() {
  for (let awaited; awaited !== finding; ) await (awaited = finding);
  await look();
}

async function findTyped() {
  clearTimeout(typingTimer);
  typingTimer = null;
  current = -1;
  history.replaceState(null, "", withValues(location.href, { find: box.value.trim() && box.value }));
  if (await look()) await step(1);
}

/** Goes to the next place, or with -1 the one before. The first step goes from what is in view. */
export async function step(by) {
  const { places } = found;
  const mainAgent = mainWindow().dataset.agent;
  if (!places.length) return;
  if (current < 0) {
    const top = rowsOf(mainWindow()).find(isInView);
    const next = places.findIndex(([agent, number]) => agent === mainAgent && top && number >= numberOf(top));
    current = Math.max(next, 0) - (by > 0 ? 1 : 0);
  }
  current = (current + by + places.length) % places.length;
  const place = places[current];
  const [agent, number, index, page] = place;
  const within = agent === mainAgent ? mainWindow() : await reachSubagent(agent);
  const row = within && (await reach(number, within));
  if (!row) return;
  await unfold(row);
  const block = $(`[data-block="${index}"]`, row);
  if (block) await showPage(block, page);
  if (String(found.places[current]) !== String(place)) return; // a later step has overtaken this one
  paint();
  const range = currentRange();
  if (range) bringIntoView(range);
  else row.scrollIntoView({ block: "center" });
  if (!$("#find").contains(document.activeElement)) row.focus({ preventScroll: true });
  showCount();
}

/** False if there was nothing to clear. */
export function clear() {
  if (!box.value) return false;
  box.value = "";
  findTyped();
  return true;
}

box.addEventListener("input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => (finding = findTyped()), TYPING_MS);
});
box.addEventListener("keydown", async (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  if (typingTimer) {
    finding = findTyped();
  } else {
    await finding;
    step(event.shiftKey ? -1 : 1);
  }
});
onClick("[data-step]", (button) => step(Number(button.dataset.step)));
thread.addEventListener("drawn", paint);
if (box.value) finding = look();
