// Copy buttons. One has its text in data-copy, or the text's address in data-copy-from. data-copies names the text.

import { get } from "./connection.js";
import { $, onClick } from "./dom.js";

const TOAST_MS = 2000;

function toast(text) {
  $("#toast").textContent = text;
  $("#toast").animate({ opacity: [1, 1] }, TOAST_MS);
}

/** `text` may be a promise, which gives null if the text could not be had. */
export async function copy(text, name) {
  // Safari lets the clipboard be written only straight after a click, so it is handed the text still to come.
  const blob = Promise.resolve(text).then((ready) =>
    ready === null ? Promise.reject() : new Blob([ready], { type: "text/plain" }),
  );
  try {
    await navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })]);
    toast(`Copied ${name}`);
  } catch {
    toast("Nothing was copied");
  }
}

onClick("[data-copies]", ({ dataset }) => copy(dataset.copy ?? get(dataset.copyFrom), dataset.copies));
