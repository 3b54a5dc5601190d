// Asking the reader for parts of pages, saying when it is out of reach, and finding it again after a restart.

/** The secret path that this start of the reader serves its pages below. */
export const BASE = location.pathname.match(/^\/~[\w-]+/)?.[0] ?? "";

const RESTARTED = "The reader was restarted. Open the link that it printed in your terminal; this tab then goes on.";
const RETRY_MS = 1500;
const SHOWN_MS = 4000; // a message stays this long, though the next request goes well
const banner = document.querySelector("#trouble");

/** An address without the secret path. It outlives a restart, and opens nothing in another browser. */
export const lasting = (address) => address.replace(BASE, "");

function stopped() {
  const command = `${banner.dataset.command} --port ${location.port || 80}`;
  return `The reader has stopped. This tab goes on only at the same port: run “${command}” and open its link.`;
}

let troubleTime = 0;
function showTrouble(text) {
  if (text) troubleTime = Date.now();
  else if (Date.now() - troubleTime < SHOWN_MS) return;
  if (banner.textContent !== text) banner.textContent = text;
}

/** The answer's text; null if there is none to use, in which case the page says why. */
export async function get(address, { signal, showsErrors = false } = {}) {
  try {
    const response = await fetch(address, { headers: { "X-Part": "1" }, signal });
    const text = await response.text();
    if (response.status === 401) {
      showTrouble(RESTARTED);
      await rejoin();
      return null;
    }
    const isUsable = response.ok || (showsErrors && response.headers.get("Content-Type").startsWith("text/html"));
    showTrouble(isUsable ? "" : text);
    return isUsable ? text : null;
  } catch (error) {
    if (error.name !== "AbortError") showTrouble(stopped());
    return null;
  }
}

/** Moves this tab below the path that another tab was let in to. Unlike a cookie, localStorage is kept by port. */
async function rejoin() {
  const base = localStorage.getItem("base");
  const answer = base && (await fetch(`${base}/state`).catch(() => null));
  if (answer?.ok) location.replace(base + location.pathname.slice(BASE.length) + location.search);
}

/** Runs a job now and then while the tab is in view, never two at once. */
export function repeat(job, milliseconds) {
  setTimeout(async () => {
    try {
      if (!document.hidden) await job();
    } finally {
      repeat(job, milliseconds);
    }
  }, milliseconds);
}

if (document.body.matches(".locked")) {
  rejoin();
  repeat(rejoin, RETRY_MS);
} else {
  localStorage.setItem("base", BASE);
}
