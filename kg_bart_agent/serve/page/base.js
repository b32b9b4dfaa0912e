// What the knowledge base holds, kept fresh: its folder or another user may change it at any time.
import { api } from "./api.js";
import { $ } from "./dom.js";
import { acceptKey } from "./key.js";

const PAUSE = 30_000; // milliseconds between two looks
const BUSY_PAUSE = 3_000; // while the server is indexing, or away

export const base = { overview: null, documents: [] };
const listeners = [];
let latest = 0;
let timer;

export function onBaseChange(listener) {
  listeners.push(listener);
}

function update(fresh) {
  if (JSON.stringify({ ...base, ...fresh }) === JSON.stringify(base)) return; // redrawing would move the focus
  Object.assign(base, fresh);
  for (const listener of listeners) listener();
}

function lookAgain(pause) {
  timer = setTimeout(() => document.hidden || refresh(), pause);
}

export async function refresh() {
  const own = ++latest;
  clearTimeout(timer);
  try {
    const { data } = await api("documents");
    if (own !== latest) return;
    acceptKey();
    update({ documents: data });
    const overview = await api("overview"); // slower, as the server tries the questions that it suggests
    if (own !== latest) return;
    $("problem").textContent = "";
    update({ overview });
    lookAgain(overview.indexing ? BUSY_PAUSE : PAUSE);
  } catch (error) {
    if (own !== latest) return;
    const isLocked = error.status === 401; // the key's form says so itself
    const problem = isLocked ? "" : error.message;
    if ($("problem").textContent !== problem) $("problem").textContent = problem; // announced once
    if (!isLocked) lookAgain(BUSY_PAUSE);
  }
}

export function startBase() {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
}
