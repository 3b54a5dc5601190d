// Home and search: results as you type, with the form kept in the address.

import { onRange, showChosenDay } from "./chart.js";
import { BASE, get } from "./connection.js";
import "./copy.js";
import { $, $$, onClick, parameter, withValues } from "./dom.js";
import { keys } from "./keys.js";
import { follow, updatePage } from "./live.js";
import { keepPlace, restorePlace, savePlace } from "./place.js";

const TYPING_MS = 120;
const FILTER_TYPING_MS = 600; // half a date is an error, so the filters wait longer than the box does
const NEW_QUERY_MS = 2500; // typing after a pause this long begins a new query
const REFRESH_MS = 2000;
const WIDE_PIXELS = 900; // from this width, the filters stand beside the results
const form = $("#search");
const box = $("#box");
let timer, request;
let typing = null; // the last keystroke of the query that is being typed

/** Fetches the page that the address names. With `isPart`, a search's filters and projects are left as they are. */
async function show({ isPart = false } = {}) {
  request?.abort();
  request = new AbortController();
  const { signal } = request;
  const html = await get(withValues(location.href, { part: isPart ? 1 : null }), { signal, showsErrors: true });
  if (signal.aborted) return false;
  request = null;
  if (html === null) {
    $("#state").value = "stale"; // so that it is fetched once the reader answers again
    return false;
  }
  const wasHome = !$(".searching");
  updatePage(html);
  for (const list of $$("select")) list.value = parameter(list.name) ?? "";
  if (!wasHome) showChosenDay();
  else if ($(".searching") && innerWidth >= WIDE_PIXELS) $("#filters").open = true;
  return true;
}

/** Searches for what the form holds. Unless it `continues` the last search, that is a step of the browser's history. */
async function search({ continues = false } = {}) {
  clearTimeout(timer);
  const query = String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim())));
  const address = `${BASE}/${query && "?"}${query}`;
  if (address !== location.pathname + location.search) {
    if (!continues) savePlace();
    history[continues ? "replaceState" : "pushState"](null, "", address);
    scrollTo(0, 0);
  }
  const isShown = await show({ isPart: true });
  if (isShown) $("#status").textContent = $("#main h1").textContent;
  return isShown;
}

/** The keystrokes of one query share one step of the browser's history. Erasing a query begins a new step. */
function searchTyped(field) {
  const [text, before] = [field.value, parameter(field.name) ?? ""];
  const isErasing = before.startsWith(text);
  const isRecent = typing?.field === field && Date.now() - typing.time < NEW_QUERY_MS;
  const isSameQuery = isRecent && text !== "" && (isErasing || text.startsWith(before));
  const continues = isSameQuery || Boolean(typing?.isErasing);
  typing = { field, time: Date.now(), isErasing: isErasing && (!continues || typing.isErasing) };
  return search({ continues });
}

function searchChosen(options) {
  typing = null;
  return search(options);
}

function fillForm() {
  for (const field of form.elements) {
    if (field.type === "checkbox") field.checked = Boolean(parameter(field.name));
    else if (field.name) field.value = parameter(field.name) ?? "";
  }
}

function chooseDays(days, options) {
  form.elements.days.value = days;
  return searchChosen(options);
}

document.addEventListener("input", ({ target }) => {
  if (target.form !== form) return;
  clearTimeout(timer);
  if (target === box) form.elements.days.value = ""; // they were chosen in the chart of another query
  if (target.matches("select, [type=checkbox]")) searchChosen();
  else timer = setTimeout(searchTyped, target === box ? TYPING_MS : FILTER_TYPING_MS, target);
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const searching = searchTyped(box);
  typing = null;
  if ((await searching) && document.activeElement === box) keys.j();
});

onRange(chooseDays);
onClick("#all-days", async () => {
  await chooseDays("");
  $('#chart [tabindex="0"]')?.focus();
});

keys.Escape = () => {
  if (form.elements.days.value) return chooseDays("");
  for (const field of form.elements) field[field.type === "checkbox" ? "checked" : "value"] = "";
  box.focus();
  searchChosen();
};

addEventListener("popstate", async () => {
  clearTimeout(timer);
  typing = null;
  fillForm();
  if (await show()) restorePlace();
});
// A browser may restore what was typed before it left the page, which need not be what the address says.
addEventListener("pageshow", ({ persisted }) => persisted && fillForm());

showChosenDay();
if (!keepPlace() && !$(".searching")) box.focus({ preventScroll: true });
// A refresh would cancel a search that is under way, and that search brings a fresh page anyway.
follow(() => request || show(), REFRESH_MS);
