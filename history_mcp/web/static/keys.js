// The keyboard: keys that work on every page, and moving through lists and charts.

import { BASE } from "./connection.js";
import { $, $$, isInView, onClick } from "./dom.js";

const box = $("#box");

/** Goes on from the focused item; or from the top of the window, if that item has been scrolled away. */
function moveAmongItems(step) {
  const items = $$("[data-item]");
  const whole = (item) => item.closest("article, li") ?? item;
  const from = document.activeElement.closest("article, li, [data-item]") ?? $("[data-item][aria-current]");
  const at = items.findIndex((item) => whole(item).contains(from) && isInView(whole(item)));
  const next = at >= 0 ? items[at + step] : (items.find(isInView) ?? items[0]);
  if (!next) return step < 0 && box.focus();
  next.focus({ preventScroll: true });
  whole(next).scrollIntoView({ block: "nearest" });
}

function focusBox() {
  box.focus();
  box.select();
}

/** What each key does outside a field. Pages add to them. Returning "ignored" leaves a key to the browser. */
export const keys = {
  "/": focusBox,
  "?": () => $("#keys").togglePopover(),
  j: () => moveAmongItems(1),
  k: () => moveAmongItems(-1),
  c: () => document.activeElement.closest("article")?.querySelector("[data-copies]")?.click(),
  Escape: () => location.assign(`${BASE}/`),
};

/** A chart is one stop for Tab, and the arrows move within it. data-arrows says how many cells a column has. */
function moveInChart(chart, key) {
  const across = Number(chart.dataset.arrows);
  const step = { ArrowLeft: -across, ArrowRight: across, ArrowUp: -1, ArrowDown: 1 }[key];
  if (!step) return false;
  const cells = $$("a, i", chart); // an <i> is an empty cell
  let at = cells.indexOf(document.activeElement) + step;
  while (cells[at]?.tagName === "I") at += Math.sign(step);
  cells[at]?.focus();
  return true;
}

/** Whether the key was acted on. */
function press(event) {
  const { key, target } = event;
  if (key === "Escape" && $(":popover-open")) return false;
  if (target.matches("input:not([type=checkbox], [type=radio]), select")) {
    if (key === "Escape") target.blur();
    else if (key === "ArrowDown" && target === box) keys.j();
    else return false;
    return true;
  }
  const chart = target.closest("[data-arrows]");
  return (chart && moveInChart(chart, key)) || (Object.hasOwn(keys, key) && keys[key](event) !== "ignored");
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.defaultPrevented) return;
  if (press(event)) event.preventDefault();
});

onClick(".skip", () => {
  $("main").tabIndex = -1;
  $("main").focus({ preventScroll: true });
});

// A browser takes what lies under the sticky bar to be in view, and so does not scroll to it.
document.addEventListener("focusin", ({ target }) => {
  if (!target.matches(":is(main, .side) :focus-visible:not(.row)")) return;
  const covered = $(".bar").offsetHeight + 8 - target.getBoundingClientRect().top;
  if (covered > 0) scrollBy(0, -covered);
});
