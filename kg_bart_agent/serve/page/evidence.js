// Finds a quotation in its section. It may skip lines of the section, and sentences within a line.
import { FENCE } from "./layout.js";

const AFTER_SENTENCE = /(?<=[.!?;:…]["'”’)\]]*)\s+|(?<=[。！？])\s*/u;

/** The spans of `section`, in order, that hold `quotation`. */
export function findEvidence(section, quotation) {
  const spans = [];

  function take(text, ending = "") {
    const start = `${section}\n`.indexOf(text + ending, spans.at(-1)?.end ?? 0);
    if (start >= 0) spans.push({ start, end: start + text.length });
    return start >= 0;
  }

  // A match that ends its line goes first, so that the item "Tea" is not found in "Tea towels".
  const takeBest = (text) => take(text, "\n") || take(text);

  if (takeBest(quotation)) return spans;
  for (const line of quotation.split("\n")) {
    if (!line.trim() || FENCE.test(line) || takeBest(line)) continue;
    for (const sentence of line.split(AFTER_SENTENCE).filter(Boolean)) take(sentence);
  }
  return spans;
}
