// The calendar, and choosing a range of a search's chart: by dragging, or by Shift and the arrows.

import { $, $$ } from "./dom.js";

/** In a narrow window the calendar scrolls sideways. */
export function showChosenDay() {
  const weeks = $(".weeks");
  if (weeks) weeks.scrollLeft = ($('[tabindex="0"]', weeks)?.offsetLeft ?? 0) - weeks.clientWidth / 2;
}

const bars = () => $$("#chart .bars > *");

/** The bar under a pointer, or the nearest one. */
const barAt = (x) => bars().find((bar) => bar.getBoundingClientRect().right >= x) ?? bars().at(-1);

/** Marks the bars from one to another, and gives their days as an address has them. */
function mark(one, other) {
  const all = bars();
  const [first, last] = [all.indexOf(one), all.indexOf(other)].sort((a, b) => a - b);
  $("#chart").classList.add("narrowed");
  all.forEach((bar, at) => bar.classList.toggle("chosen", first <= at && at <= last));
  return `${all[first].dataset.first}..${all[last].dataset.last}`;
}

/** Calls `choose` with each range of days that the person chooses, and whether it only changes the last one's end. */
export function onRange(choose) {
  let start = null; // the bar at which a drag, or a run of Shift and the arrows, began
  let isDragging = false;

  document.addEventListener("pointerdown", ({ target, clientX, button, ctrlKey, metaKey, shiftKey }) => {
    isDragging = button === 0 && !ctrlKey && !metaKey && !shiftKey && Boolean(target.closest("#chart .bars"));
    start = isDragging ? barAt(clientX) : null;
  });
  document.addEventListener("pointermove", ({ clientX }) => {
    if (isDragging && start.isConnected) mark(start, barAt(clientX));
  });
  document.addEventListener("pointerup", ({ clientX }) => {
    if (isDragging && start.isConnected) choose(mark(start, barAt(clientX)));
    isDragging = false;
    start = null;
  });
  document.addEventListener("pointercancel", () => (isDragging = false));

  // The pointer's own events have chosen already. A click without a pointer is Enter, on a bar or within a range.
  document.addEventListener("click", (event) => {
    const bar = event.target.closest("#chart .bars > a");
    if (!bar || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (!event.detail) choose(mark(start?.isConnected ? start : bar, bar));
  });

  // The window hears a key after keys.js has moved the focus, and the key's target is the bar that had it before.
  addEventListener("keydown", ({ key, target, shiftKey }) => {
    if (!key.startsWith("Arrow") || !target.matches("#chart .bars > a")) return;
    start = shiftKey ? (start ?? target) : null;
    if (start) choose(mark(start, document.activeElement), { continues: start !== target });
  });
}
