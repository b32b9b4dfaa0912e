// Draws one reply: its quotations, each with its source, or the nearest sections when there is no answer.
import { button, make } from "./dom.js";
import { render } from "./render.js";
import { openSection } from "./section.js";

const PART_OF_LIST = "\n…";
const NEAREST_SHOWN = 3;

/** Whether the text before a quotation is a sentence of BART's, as against the document's headings. */
function isReaction(text, { title, source }) {
  const sentence = text.match(/^[^>]*?[.!](?=\s|$)/)?.[0];
  return Boolean(sentence) && !`${title} ${source}`.includes(sentence);
}

/** The reply as {heading, body, citations} parts. One that is not made of its citations is a single part. */
function partsOf({ content, citations }) {
  const whole = [{ heading: "", body: content, citations }];
  const parts = [];
  let rest = content;
  for (const citation of citations) {
    const start = rest.indexOf(citation.text);
    if (start < 0) return whole;
    const isPartial = rest.startsWith(PART_OF_LIST, start + citation.text.length);
    const body = citation.text + (isPartial ? PART_OF_LIST : "");
    const heading = rest.slice(0, start).trim();
    if (isReaction(heading, citation)) return whole;
    parts.push({ heading, body, citations: [citation], isQuoted: true });
    rest = rest.slice(start + body.length);
  }
  return rest.trim() ? whole : parts;
}

/** A source often ends with the section's title, which the button shows already. */
function placeOf({ source, title }) {
  const repeated = [`, ${title}`, ` > ${title}`].find((ending) => source.endsWith(ending));
  return repeated ? source.slice(0, -repeated.length) : source;
}

function sourceButton(passage, isEvidence) {
  const open = () => openSection(passage, isEvidence);
  const drawn = button("source", open, make("b", "", passage.title), " ", make("span", "", placeOf(passage)));
  drawn.ariaHasPopup = "dialog";
  return drawn;
}

function drawPart({ heading, body, citations, isQuoted }) {
  const part = make("div", isQuoted ? "text quotation" : "text", ...render(body));
  if (heading) part.prepend(make("p", "heading", heading.replace(/:$/, "")));
  part.append(...citations.map((citation) => sourceButton(citation, true)));
  return part;
}

function drawNearest(nearest) {
  const sources = nearest.slice(0, NEAREST_SHOWN).map((passage) => sourceButton(passage, false));
  return make("div", "nearest", make("p", "hint", "Not an answer, but these sections came nearest:"), ...sources);
}

function drawCandidates(candidates) {
  const row = ({ title, text, score }) => make("li", "", make("b", "", score.toFixed(3)), ` ${title}: ${text}`);
  return make("details", "", make("summary", "", "Ranked candidates"), make("ol", "", ...candidates.map(row)));
}

export function drawReply(message) {
  const reply = make("div", "reply", ...partsOf(message).map(drawPart));
  if (message.nearest?.length) reply.append(drawNearest(message.nearest));
  if (message.candidates?.length) reply.append(drawCandidates(message.candidates));
  return reply;
}
