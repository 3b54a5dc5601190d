// A conversation's page: the place that is being read, which is kept in the address, and the keys.

import { get, lasting } from "./connection.js";
import { copy } from "./copy.js";
import { $, $$, isInView, onClick, parameter, withValues } from "./dom.js";
import * as find from "./find.js";
import { keys } from "./keys.js";
import { follow, preparations, setOpen } from "./live.js";
import { loadOutline, markInOutline, outlineNumbers, showOutline } from "./outline.js";
import { returnToList } from "./place.js";
import { drawn, extend, mainWindow, numberOf, reach, reachEnd, refresh } from "./thread.js";
import { rowOf, rowsOf, shownRows, thread, unfold } from "./thread.js";

const REFRESH_MS = 1000;
const SCROLL_MS = 150;
const dayStart = thread.dataset.place; // the first message of the day that the address names
const isTall = (row) => row.offsetHeight > innerHeight * 0.7;
const linkedRow = () => rowOf(Number(parameter("m")));
const addressedNumber = () => Number(parameter("at") ?? parameter("m") ?? (parameter("day") ? dayStart : 1));
let scrollTimer;
let jumpsUnderWay = 0; // during a jump, the address names the jump's target, not what is in view

function topNumber() {
  const top = rowsOf(mainWindow()).find(isInView);
  return top ? numberOf(top) : null;
}

function markLinkedRow(root) {
  const rows = `.row[data-agent="${CSS.escape(mainWindow().dataset.agent)}"]`;
  for (const row of $$(rows, root)) {
    row.classList.toggle("target", row.dataset.numbers.split(" ").includes(parameter("m")));
  }
}

function notePlace() {
  if (jumpsUnderWay) return;
  const top = topNumber();
  markInOutline(top);
  const isImplied = linkedRow() ? isInView(linkedRow()) : top === 1 && !parameter("m");
  history.replaceState(null, "", withValues(location.href, { at: isImplied ? null : top }));
}

/** Scrolls to the message that the address names. */
function showPlace() {
  const number = addressedNumber();
  markLinkedRow(thread);
  const row = rowOf(number) ?? rowsOf(mainWindow()).find((each) => numberOf(each) > number);
  if (row && row === linkedRow()) showLinkedRow(row);
  else if (row && number > 1) row.scrollIntoView();
  else scrollTo(0, 0);
}

function showLinkedRow(row) {
  unfold(row);
  const result = numberOf(row) === Number(parameter("m")) ? null : $(".result", row);
  const foldedResult = result && $(".minor:only-child", result);
  if (foldedResult) setOpen(foldedResult, true);
  row.scrollIntoView({ block: isTall(row) ? "start" : "center" });
  row.focus({ preventScroll: true });
  const [mark] = find.ranges(result ?? row, find.markedWords());
  if (mark) find.bringIntoView(mark);
}

async function returnToPlace() {
  jumpsUnderWay++;
  await reach(addressedNumber()).finally(() => jumpsUnderWay--);
  showPlace();
}

/** A jump is a step of the browser's history. */
async function jump(values) {
  history.pushState(null, "", withValues(location.href, { at: null, m: null, day: null, ...values }));
  showOutline(false);
  await returnToPlace();
  rowOf(values.m ?? values.at)?.focus({ preventScroll: true });
}

async function jumpToEnd() {
  await refresh();
  await reachEnd();
  const last = rowsOf(mainWindow()).at(-1);
  await jump({ at: last ? numberOf(last) : null });
  scrollTo(0, document.body.scrollHeight);
}

/** The row that has the focus, unless it has been scrolled out of view. */
function rowInFocus() {
  const row = document.activeElement.closest(".row");
  return row && isInView(row) ? row : null;
}

async function moveAmongRows(by) {
  const from = rowInFocus();
  const beside = from?.[by > 0 ? "nextElementSibling" : "previousElementSibling"];
  if (beside?.matches(".earlier, .later")) await extend(beside);
  const rows = shownRows();
  const next = from ? rows[rows.indexOf(from) + by] : rows.find((row) => !row.matches(":has(.row)") && isInView(row));
  next?.focus({ preventScroll: true });
  if (from) next?.scrollIntoView({ block: isTall(next) ? "start" : "nearest" });
}

async function moveInOutline(by) {
  const focused = rowInFocus();
  const here = focused && rowsOf(mainWindow()).includes(focused) ? numberOf(focused) : topNumber();
  const numbers = outlineNumbers();
  const next = by > 0 ? numbers.find((number) => number > here) : numbers.findLast((number) => number < here);
  const row = next && (await reach(next));
  row?.focus({ preventScroll: true });
  row?.scrollIntoView();
}

function toggleRow({ target }) {
  if (!target.matches(".row")) return "ignored";
  const details = $(":scope > details", target);
  if (details?.open) setOpen(details, false);
  else unfold(target);
}

const focusedTool = (selector) => document.activeElement.closest(".row")?.querySelector(`:scope > .tools ${selector}`);

Object.assign(keys, {
  j: () => moveAmongRows(1),
  k: () => moveAmongRows(-1),
  J: () => moveInOutline(1),
  K: () => moveInOutline(-1),
  n: () => find.step(1),
  N: () => find.step(-1),
  g: () => jump({}),
  G: jumpToEnd,
  c: () => focusedTool("button")?.click(),
  l: () => focusedTool("a") && copy(lasting(focusedTool("a").href), "the link"),
  r: () => $("#resume")?.click(),
  h: () => $("#handoff button").click(),
  Enter: toggleRow,
  Escape: () => showOutline(false) || find.clear() || returnToList(),
});

onClick("[data-number]", (link) => jump({ at: link.dataset.number }));
onClick("#thread > .window > [data-numbers] > .tools a", (link) => jump({ m: numberOf(link.closest(".row")) }));
onClick("#start", () => jump({}));
onClick("#end", jumpToEnd);

addEventListener("scroll", () => {
  document.body.classList.toggle("scrolled", scrollY > 60);
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(notePlace, SCROLL_MS);
});
addEventListener("popstate", returnToPlace);
$("#export").addEventListener("submit", ({ target }) => target.hidePopover());
history.scrollRestoration = "manual";
preparations.push(markLinkedRow);

async function refreshOutline() {
  await loadOutline();
  markInOutline(topNumber());
}

async function loadHandoff() {
  const text = $("#handoff:popover-open") && (await get($("#handoff button").dataset.copyFrom));
  if (text) $("#handoff pre").textContent = text;
}

$("#handoff").addEventListener("toggle", loadHandoff);
showPlace();
drawn();
refreshOutline();
follow(async () => {
  await refresh();
  await Promise.all([refreshOutline(), loadHandoff(), find.lookAgain()]);
}, REFRESH_MS);
