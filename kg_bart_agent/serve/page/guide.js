// For a newcomer: what the base holds, what to ask, and what can be added.
import { base } from "./base.js";
import { button, count, make } from "./dom.js";

const NAMES_SHOWN = 4;
const TEMPORARY = "This is the built-in sample. Uploads are temporary: they go when the server stops.";
const INDEXING = "Documents are still being indexed, so some answers may be missing.";

function holdings({ documents, passages }) {
  const names = base.documents.slice(0, NAMES_SHOWN).map(({ name }) => name.split("/").at(-1));
  if (documents > names.length) names.push(`${(documents - names.length).toLocaleString("en")} more`);
  const listed = new Intl.ListFormat("en-GB").format(names);
  return `Replies are quoted from ${count(documents, "document")} (${count(passages, "passage")}): ${listed}.`;
}

function formats({ extensions, largest_upload }) {
  const megabytes = Math.floor(largest_upload / 1e6);
  return make("p", "hint formats", `You can add files of up to ${megabytes} MB: ${extensions.join(" ")}`);
}

/** `ask` sends a question. */
export function drawGuide(ask) {
  const { overview } = base;
  const guide = make("div", "guide");
  if (!overview) return guide;
  if (overview.documents) {
    const questions = overview.questions.map((question) => button("", () => ask(question), question));
    guide.append(make("h2", "", "Ask the documents"), make("p", "", holdings(overview)));
    guide.append(make("div", "questions", ...questions));
  } else {
    guide.append(make("h2", "", "No documents yet"));
    guide.append(make("p", "", "Drop files or a folder on this page, or add them under Documents. Then ask away."));
  }
  if (overview.indexing) guide.append(make("p", "notice", INDEXING));
  if (overview.temporary) guide.append(make("p", "notice", TEMPORARY));
  guide.append(formats(overview));
  return guide;
}
