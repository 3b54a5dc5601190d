// Small helpers that every script uses.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

/** A value in the page's address, or null. */
export const parameter = (name) => new URLSearchParams(location.search).get(name);

/** An address with these values set, and those that are null or empty removed. */
export function withValues(address, values) {
  const url = new URL(address, location.href);
  for (const [name, value] of Object.entries(values)) {
    if (value === null || value === "") url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  return url;
}

/** Handles clicks on whatever matches a selector, now or later. With a modifier key, a link opens as usual. */
export function onClick(selector, act) {
  document.addEventListener("click", (event) => {
    const element = event.target.closest(selector);
    if (!element || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    act(element);
  });
}

/** Whether some of an element shows below the bar, and the lines just under it. */
export function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > $(".bar").offsetHeight + 36 && top < innerHeight;
}
