// What every page does: fetching parts, saying when the reader is out of reach, and the keyboard.

import { BASE, get, repeat } from "./connection.js";

export { get, repeat };
export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

const PING_MS = 3000;
const box = $("#box");

export function withValues(address, values) {
  const url = new URL(address, location.href);
  for (const [name, value] of Object.entries(values)) {
    if (value === null || value === "") url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  return url;
}

/** The server has escaped all that came from history. */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

let toastTimer;
export function toast(text) {
  $("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").textContent = ""), 2000);
}

function moveAmongItems(step) {
  const items = $$("[data-item]");
  const current = document.activeElement.closest("article")?.querySelector("[data-item]") ?? document.activeElement;
  const at = items.indexOf(current);
  const next = at < 0 ? items.find((item) => item.getBoundingClientRect().top > 0) : items[at + step];
  if (!next) return step < 0 && box?.focus();
  next.focus({ preventScroll: true });
  (next.closest("article") ?? next).scrollIntoView({ block: "nearest" });
}

/** What each key does outside a field. A page may add to them. */
export const keys = {
  "/": () => (box?.focus(), box?.select()),
  "?": () => $("#keys").togglePopover(),
  j: () => moveAmongItems(1),
  k: () => moveAmongItems(-1),
  Escape: () => location.assign(`${BASE}/`),
};

/** The calendar and the chart are each one stop for Tab, and the arrows move within them. */
export function prepareCharts() {
  for (const chart of $$("[data-arrows]")) {
    const links = $$("a", chart);
    const entry = $("[aria-current]", chart) ?? links.at(-1);
    for (const link of links) link.tabIndex = link === entry ? 0 : -1;
    chart.scrollLeft = (entry?.offsetLeft ?? 0) - chart.clientWidth / 2;
  }
}

function moveInChart(chart, key) {
  const across = Number(chart.dataset.arrows);
  const step = { ArrowLeft: -across, ArrowRight: across, ArrowUp: -1, ArrowDown: 1 }[key];
  if (!step) return false;
  const cells = $$("a, i", chart);
  let at = cells.indexOf(document.activeElement) + step;
  while (cells[at]?.tagName === "I") at += Math.sign(step);
  cells[at]?.focus();
  return true;
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.defaultPrevented) return;
  const { key, target } = event;
  if (key === "Escape" && $("#keys:popover-open")) return;
  const chart = target.closest("[data-arrows]");
  if (target.matches("input:not([type=checkbox]), select")) {
    if (key === "Escape") target.blur();
    else if (key === "ArrowDown" && target === box) keys.j();
    else return;
  } else if (!(chart && moveInChart(chart, key))) {
    if (!Object.hasOwn(keys, key) || keys[key](event) === "ignored") return;
  }
  event.preventDefault();
});

prepareCharts();
if (!document.body.classList.contains("reading")) sessionStorage.setItem("list", location.href);
if (!$("#results, #thread")) repeat(() => get(`${BASE}/state`), PING_MS);
