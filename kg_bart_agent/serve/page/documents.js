// The list of documents. It draws a page at a time, so that thousands stay quick.
import { api, documentPath } from "./api.js";
import { base, onBaseChange, refresh } from "./base.js";
import { $, button, count, make } from "./dom.js";
import { choose } from "./question.js";

const PAGE = 100;
const FEW = 8; // documents that need no search box
let limit = PAGE;

/** On a narrow screen the list takes the chat's place. On a wide one it is always there. */
export function showLibrary(isShown) {
  document.body.classList.toggle("library-shown", isShown);
  $("toggle").ariaExpanded = String(isShown);
  $("toggle").textContent = isShown ? "Back to chat" : "Documents";
}

export function clearNotices() {
  $("removed").textContent = "";
  $("not-removed").textContent = "";
}

async function remove(name) {
  const text = `Replies will no longer quote ${name}, for anyone who uses this server.`;
  const { choice } = await choose({ title: "Remove this document?", text, choices: ["Cancel", "Remove"] });
  if (choice !== "Remove") return;
  clearNotices();
  try {
    await api(documentPath(name), { method: "DELETE" });
    $("removed").textContent = `Removed ${name}.`;
    $("library-title").focus();
    refresh();
  } catch (error) {
    $("not-removed").textContent = `${name} was not removed. ${error.message}`;
    if (error.status === 404) refresh();
  }
}

function drawRow({ name, passages }) {
  const remover = button("quiet", () => remove(name), "Remove");
  remover.ariaLabel = `Remove ${name}`;
  return make("li", "", make("span", "", name, make("small", "hint", count(passages, "passage"))), remover);
}

function matching() {
  const words = $("filter").value.toLowerCase().split(/\s+/);
  return base.documents.filter(({ name }) => words.every((word) => name.toLowerCase().includes(word)));
}

function describe(found) {
  if (!base.documents.length) return "No documents yet.";
  if (!found) return "No document has that name.";
  return found > limit ? `Showing ${limit.toLocaleString("en")} of ${found.toLocaleString("en")}.` : "";
}

function drawList() {
  const found = matching();
  const total = base.documents.length.toLocaleString("en");
  $("total").textContent = base.overview?.indexing ? `${total}, indexing…` : total;
  $("temporary").hidden = !base.overview?.temporary;
  $("filter").hidden = base.documents.length <= FEW && !$("filter").value;
  $("documents").replaceChildren(...found.slice(0, limit).map(drawRow));
  $("shown").textContent = describe(found.length);
  $("more").hidden = found.length <= limit;
}

export function startDocuments() {
  onBaseChange(drawList);
  $("filter").oninput = () => {
    limit = PAGE;
    drawList();
  };
  $("more").onclick = () => {
    const firstNew = limit;
    limit += PAGE;
    drawList();
    $("documents").children[firstNew].querySelector("button").focus();
  };
}
