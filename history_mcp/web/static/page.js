// A page that needs no script of its own, such as a day's digest, the totals or a file.

import { get } from "./connection.js";
import "./copy.js";
import { $ } from "./dom.js";
import { keys } from "./keys.js";
import { showChosenDay } from "./chart.js";
import { follow, updatePage } from "./live.js";
import { isFilePage, keepPlace, returnToList } from "./place.js";

const REFRESH_MS = 2000;

async function refresh() {
  const html = await get(location.href);
  if (html) updatePage(html);
}

showChosenDay();
const [side, current] = [$(".side"), $(".side [aria-current]")];
if (current) side.scrollTop = current.offsetTop - side.clientHeight / 2;
if (isFilePage()) keys.Escape = returnToList;
keepPlace();
follow(refresh, REFRESH_MS);
