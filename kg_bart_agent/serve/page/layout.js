// Reads the layout of a quotation: paragraphs, items, steps, rows and fenced code. Inline text is plain text.
// Each text is a span, {start, end}, of the source, so that evidence can be marked wherever it falls.

export const FENCE = /^`{3,}$/;
const MARKERS = [
  /-/,
  /(?:\d{1,3}(?:\.\d+)*|[a-z]|[ivx]+)\./, // "3.", "2.1.", "b." or "iv."
  /\(?(?:\d{1,3}|[a-zA-Z]|[ivx]+)\)/, // "3)" or "(b)"
  /\d+(?:\.\d+)+(?= \p{Lu})/u, // "2.1 Notice", but not "2.1 million"
];
const MARKER = new RegExp(`^( *)(${MARKERS.map(({ source }) => source).join("|")}) `, "u");
const HEADER = /^([^:;]{1,80}): /;
const BEFORE_HEADER = /; (?=[^:;]{1,80}: )/;

function* parts(text, separator, gap, start = 0) {
  for (const part of text.split(separator)) {
    yield { text: part, start, end: start + part.length };
    start += part.length + gap;
  }
}

/** The cells of "Header: cell; Header: cell" by header, or null. The first column may have no header. */
function cellsOf(text, start) {
  const cells = new Map();
  for (const field of parts(text, BEFORE_HEADER, "; ".length, start)) {
    const [prefix, header] = HEADER.exec(field.text) ?? ["", ""];
    if (cells.has(header)) return null; // a table would lose one of the two
    cells.set(header, { start: field.start + prefix.length, end: field.end });
  }
  return cells.size - cells.has("") >= 2 ? cells : null;
}

function readLine({ text, start, end }) {
  const found = MARKER.exec(text);
  if (!found) return { kind: "paragraph", start, end, indent: 0 };
  const [prefix, spaces, marker] = found;
  const item = { start: start + prefix.length, end, indent: spaces.length, marker, children: [] };
  if (marker !== "-") return { ...item, kind: "step" };
  const cells = cellsOf(text.slice(prefix.length), item.start);
  return { ...item, kind: cells ? "row" : "item", cells };
}

function* readLines(source) {
  let fence = null;
  for (const line of parts(source, "\n", 1)) {
    if (fence && line.text === fence.text) {
      yield { kind: "code", start: fence.end + 1, end: line.start - 1, indent: 0 };
      fence = null;
    } else if (!fence && FENCE.test(line.text)) {
      fence = line;
    } else if (!fence && line.text.trim()) {
      yield readLine(line);
    }
  }
  if (fence) yield { kind: "code", start: fence.end + 1, end: source.length, indent: 0 };
}

/** Blocks in order. An indented item is a child of the item above it. */
export function parse(source) {
  const blocks = [];
  let parents = [];
  for (const block of readLines(source)) {
    parents = parents.filter((parent) => parent.indent < block.indent);
    const parent = parents.at(-1);
    if (parent?.kind === "row") parent.kind = "item"; // a table has no place for children
    (parent?.children ?? blocks).push(block);
    if (block.children) parents.push(block);
  }
  return blocks;
}
