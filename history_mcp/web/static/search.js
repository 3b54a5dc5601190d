// Home and search: results as you type, with the form kept in the address.

import { BASE } from "./connection.js";
import { $, get, keys, parse, prepareCharts, repeat } from "./page.js";

const TYPING_MS = 120;
const REFRESH_MS = 2000;
const form = $("#search");
const box = $("#box");
const results = $("#results");
const filters = $("#filters");
const wide = matchMedia("(min-width: 900px)");
let timer, request, shown;
let isTyping = false; // the keystrokes of one search share one step of the browser's history
let isStale = false;

async function show() {
  request?.abort();
  request = new AbortController();
  const { signal } = request;
  const wasHome = !$(".searching", results);
  const html = await get(location.href, { signal, showsErrors: true });
  if (signal.aborted) return false;
  isStale = html === null;
  if (isStale) return false;
  sessionStorage.setItem("list", location.href);
  if (html === shown) return true;
  shown = html;
  const focused = results.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const page = parse(html);
  // Home comes whole, since its projects can change too.
  results.replaceChildren(...($("#results", page) ?? page).childNodes);
  for (const selector of [".projects", "[name=project]"]) {
    const [old, fresh] = [$(selector), $(selector, page)];
    if (fresh && !old.contains(document.activeElement)) old.replaceWith(fresh);
  }
  if (focused) $(`[href="${CSS.escape(focused)}"]`, results)?.focus({ preventScroll: true });
  document.title = box.value.trim() ? `${box.value.trim().slice(0, 80)} · History` : "History";
  if (wasHome && wide.matches && $(".searching", results)) filters.open = true;
  prepareCharts();
  return true;
}

async function search({ typed }) {
  clearTimeout(timer);
  const query = String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim())));
  const address = query ? `${BASE}/?${query}` : `${BASE}/`;
  if (address !== location.pathname + location.search) {
    history[typed && isTyping ? "replaceState" : "pushState"](null, "", address);
    scrollTo(0, 0);
    isTyping = typed;
  }
  isTyping &&= typed;
  const isShown = await show();
  if (isShown) $("#status").textContent = $("h1", results).textContent;
  return isShown;
}

function fillForm() {
  const values = new URLSearchParams(location.search);
  for (const field of form.elements) {
    if (field.type === "checkbox") field.checked = Boolean(values.get(field.name));
    else if (field.name) field.value = values.get(field.name) ?? "";
  }
}

document.addEventListener("input", ({ target }) => {
  if (target.form !== form) return;
  clearTimeout(timer);
  // Half a date is an error, so the filters wait longer than the box does.
  if (target.matches("select, [type=checkbox]")) search({ typed: false });
  else timer = setTimeout(search, target === box ? TYPING_MS : 5 * TYPING_MS, { typed: true });
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if ((await search({ typed: isTyping })) && document.activeElement === box) keys.j();
  isTyping = false;
});

addEventListener("popstate", () => {
  clearTimeout(timer);
  isTyping = false;
  fillForm();
  show();
});
// A browser may restore what was typed before it left the page, which need not be what the address says.
addEventListener("pageshow", ({ persisted }) => persisted && fillForm());

keys.Escape = () => {
  for (const field of form.elements) field.type === "checkbox" ? (field.checked = false) : (field.value = "");
  box.focus();
  search({ typed: false });
};

// The page follows an index that is being built, and home follows new conversations.
repeat(async () => {
  const state = await get(`${BASE}/state`);
  if (state === null) return;
  if (isStale || ($("#state")?.value ?? state) !== state || $(".notice", results)) await show();
}, REFRESH_MS);

if (!wide.matches) filters.open = false;
