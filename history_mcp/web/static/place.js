// Coming back to a list as it was left: its scroll, its open folds and the link that had the focus.

import { BASE, lasting } from "./connection.js";
import { $, $$ } from "./dom.js";
import { setOpen } from "./live.js";

const here = () => lasting(location.pathname) + location.search;
export const isFilePage = () => lasting(location.pathname) === "/file";

export function savePlace() {
  const place = {
    top: scrollY,
    link: document.activeElement.closest("main a")?.getAttribute("href"),
    folds: $$("main details[open]").map((details) => details.id),
  };
  sessionStorage.setItem(`place ${here()}`, JSON.stringify(place));
  sessionStorage.setItem("list", here());
  if (!isFilePage()) sessionStorage.setItem("list above a file", here());
}

export function restorePlace() {
  const { top = 0, link, folds = [] } = JSON.parse(sessionStorage.getItem(`place ${here()}`)) ?? {};
  for (const details of $$("main details")) if (folds.includes(details.id)) setOpen(details, true);
  if (link) $(`main a[href="${CSS.escape(link)}"]`)?.focus({ preventScroll: true });
  scrollTo(0, top);
}

/** A file's page counts as a list for the conversations that it leads to. */
export function returnToList() {
  sessionStorage.setItem("returning", "yes");
  location.assign(BASE + (sessionStorage.getItem(isFilePage() ? "list above a file" : "list") ?? "/"));
}

/** Called when a list's page loads. True if the person has come back to it, and not opened it anew. */
export function keepPlace() {
  history.scrollRestoration = "manual";
  addEventListener("pagehide", savePlace);
  const [navigation] = performance.getEntriesByType("navigation");
  const isBack = sessionStorage.getItem("returning") !== null || navigation.type !== "navigate";
  sessionStorage.removeItem("returning");
  if (isBack) restorePlace();
  return isBack;
}
