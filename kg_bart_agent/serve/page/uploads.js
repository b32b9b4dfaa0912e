// Sends files one at a time, shows how each is doing, and asks before one takes another's place.
import { api, documentPath } from "./api.js";
import { base, refresh } from "./base.js";
import { clearNotices, showLibrary } from "./documents.js";
import { $, button, count, make } from "./dom.js";
import { onFiles } from "./files.js";
import { choose } from "./question.js";

const [SKIP, KEEP_BOTH, REPLACE] = ["Skip", "Keep both", "Replace"];

// The files under way: {queue, tally, stopper, choice}. `choice` settles every taken name that is left.
let batch = null;

/** Of a folder, only the formats that the server reads are sent. A file chosen by itself gets the server's reason. */
function isWanted({ name }) {
  const extensions = base.overview?.extensions;
  return !name.includes("/") || !extensions || extensions.some((ending) => name.toLowerCase().endsWith(ending));
}

function put(name, file, onProgress, { replace = false } = {}) {
  const headers = replace ? {} : { "If-None-Match": "*" };
  return api(documentPath(name), { method: "PUT", body: file, headers, onProgress, signal: batch.stopper.signal });
}

const isNameTaken = (error) => error.details?.code === "name_taken";

async function putUnderFreeName(name, file, onProgress) {
  for (let number = 2; ; number++) {
    try {
      return await put(name.replace(/(\.[^./]*)?$/, ` (${number})$1`), file, onProgress);
    } catch (error) {
      if (!isNameTaken(error)) throw error;
    }
  }
}

async function decide(name, existing) {
  if (batch.choice) return batch.choice;
  const { choice, forAll } = await choose({
    title: "That name is taken",
    text: `The documents already include ${existing}. Replace it with the ${name} that you are adding?`,
    choices: [SKIP, KEEP_BOTH, REPLACE],
    offerForAll: batch.queue.length > 0,
  });
  if (forAll) batch.choice = choice;
  return choice;
}

/** Resolves to the server's answer, or to null if the user skips the file. */
async function send({ name, read }, onProgress) {
  const file = await read();
  const largest = base.overview?.largest_upload ?? Infinity;
  if (file.size > largest) throw new Error(`It is over the limit of ${Math.floor(largest / 1e6)} MB.`);
  try {
    return await put(name, file, onProgress);
  } catch (error) {
    if (!isNameTaken(error)) throw error;
    const choice = await decide(name, error.details.existing);
    if (choice === SKIP) return null;
    if (choice === KEEP_BOTH) return putUnderFreeName(name, file, onProgress);
    return put(name, file, onProgress, { replace: true });
  }
}

async function outcomeOf(source, onProgress) {
  try {
    const answer = await send(source, onProgress);
    if (!answer) return { kind: "skipped", text: "Skipped." };
    const notes = answer.notes.map((note) => ` Note: ${note}.`).join("");
    if (answer.replaced) return { kind: "replaced", text: `Replaced ${answer.name}.${notes}` };
    return { kind: "added", text: `Added as ${answer.name}.${notes}` };
  } catch (error) {
    // The server may have had the whole file already.
    if (batch.stopper.signal.aborted) return { kind: "stopped", text: "Stopped. It may still be added." };
    const mayPass = error.status === 0 || [401, 408, 429].includes(error.status) || error.status >= 500;
    return { kind: "failed", text: error.message, mayPass };
  }
}

async function upload(source) {
  const state = make("small", "", "Sending…");
  const bar = Object.assign(make("progress"), { value: 0, ariaLabel: source.name });
  const row = make("li", "", make("b", "", source.name), state, bar);
  $("uploads").prepend(row);
  const { kind, text, mayPass } = await outcomeOf(source, (share) => {
    state.textContent = share < 1 ? `Sending… ${Math.floor(100 * share)}%` : "Reading…";
    if (share < 1) bar.value = share;
    else bar.removeAttribute("value");
  });
  bar.remove();
  row.className = kind;
  state.textContent = text;
  if (mayPass) row.append(button("link", () => retry(source, row), "Retry"));
  // Failures stay on top, where a long batch cannot bury them.
  if (kind !== "failed") [...$("uploads").querySelectorAll(".failed")].at(-1)?.after(row);
  addToTally(kind, 1);
}

function retry(source, row) {
  row.remove();
  $("uploads").focus();
  add([source]);
}

function addToTally(kind, number) {
  if (number) batch.tally[kind] = (batch.tally[kind] ?? 0) + number;
}

function summary() {
  const parts = Object.entries(batch.tally).map(([kind, number]) => `${number.toLocaleString("en")} ${kind}`);
  if (batch.queue.length) parts.push(`${count(batch.queue.length, "file")} to go`);
  return parts.join(", ");
}

async function drain() {
  $("batch").hidden = false;
  $("batch-end").textContent = "Stop";
  while (batch.queue.length && !batch.stopper.signal.aborted) {
    $("batch-status").textContent = summary();
    await upload(batch.queue.shift());
  }
  addToTally("not sent", batch.queue.splice(0).length);
  $("batch-status").textContent = summary() || "There are no files in that folder.";
  $("batch-end").textContent = "Clear";
  batch = null;
  refresh();
}

function add(sources) {
  const isRunning = Boolean(batch);
  const wanted = sources.filter(isWanted);
  batch ??= { queue: [], tally: {}, stopper: new AbortController(), choice: null };
  batch.queue = batch.queue.concat(wanted);
  batch.choice = null; // an earlier "do the same" was not about these files
  addToTally("in other formats left out", sources.length - wanted.length);
  clearNotices();
  showLibrary(true);
  if (!isRunning) drain();
}

function stopOrClear() {
  if (batch) return batch.stopper.abort();
  $("uploads").replaceChildren();
  $("batch").hidden = true;
  $("choose-files").focus();
}

export function startUploads() {
  onFiles(add);
  $("batch-end").onclick = stopOrClear;
  addEventListener("beforeunload", (event) => batch && event.preventDefault());
}
