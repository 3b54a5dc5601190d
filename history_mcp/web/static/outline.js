// A conversation's outline, which is fetched apart from the page and marks the part that is being read.

import { get } from "./connection.js";
import { $, $$, onClick } from "./dom.js";
import { parse, updateChildren } from "./live.js";

const outline = $("#outline");

/** The numbers of the messages that it lists. */
export const outlineNumbers = () => $$("[data-number]", outline).map((link) => Number(link.dataset.number));

export async function loadOutline() {
  const html = await get(outline.dataset.address);
  if (html) updateChildren(outline.firstElementChild, parse(html));
}

let marked = null;

/** Marks the entry under which a message falls. */
export function markInOutline(number) {
  const entry = $$("[data-number]", outline).findLast((link) => link.dataset.number <= number);
  if (!entry) return;
  marked?.removeAttribute("aria-current");
  entry.ariaCurrent = "location";
  if (entry !== marked) outline.scrollTop = entry.offsetTop - outline.clientHeight / 2;
  marked = entry;
}

/** In a narrow window the outline slides over the messages. False if it was as asked already. */
export function showOutline(isOpen) {
  if (outline.matches(".open") === isOpen) return false;
  const hadFocus = outline.contains(document.activeElement);
  $("#show-outline").ariaExpanded = String(outline.classList.toggle("open", isOpen));
  if (isOpen) (marked ?? $("a", outline)).focus();
  else if (hadFocus) $("#show-outline").focus();
  return true;
}

onClick("#show-outline", () => showOutline(!outline.matches(".open")));
