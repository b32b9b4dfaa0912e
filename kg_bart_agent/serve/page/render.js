// Draws a quotation or a section: its lists, steps, tables and code as such.
import { button, make } from "./dom.js";
import { parse } from "./layout.js";

const WIDEST_LONE_ROW = 3; // cells. A wider one reads better down the page
const COPIED_FOR = 2_000; // milliseconds

/** `marks` are spans of the source to highlight, in order. */
export function render(source, marks = []) {
  function inline({ start, end }) {
    const nodes = [];
    let at = start;
    for (const mark of marks.filter((mark) => mark.start < end && mark.end > start)) {
      const from = Math.max(mark.start, start);
      const to = Math.min(mark.end, end);
      nodes.push(source.slice(at, from), make("mark", "", source.slice(from, to)));
      at = to;
    }
    return [...nodes, source.slice(at, end)];
  }
  return draw(parse(source), inline);
}

function draw(blocks, inline) {
  const drawers = { paragraph, code, item: list, step: list, row: table };
  return runs(blocks).map((run) => drawers[run[0].kind](run, inline));
}

/** Neighbours that make one list or one table. */
function runs(blocks) {
  const found = [];
  for (const block of blocks) {
    const last = found.at(-1)?.at(-1);
    if (last && belongTogether(last, block)) found.at(-1).push(block);
    else found.push([block]);
  }
  return found;
}

function belongTogether(one, other) {
  if (one.kind !== other.kind || !one.marker) return false;
  return one.kind !== "row" || [...one.cells.keys()].some((header) => other.cells.has(header));
}

function paragraph([block], inline) {
  return Object.assign(make("p", "", ...inline(block)), { dir: "auto" });
}

/** A step keeps the document's own number, as a quotation may start at step 4 or at "(b)". */
function list(items, inline) {
  const areSteps = items[0].kind === "step";
  const drawn = items.map((item) => {
    const body = make("div", "", ...inline(item), ...draw(item.children, inline));
    return areSteps ? make("li", "", make("span", "number", item.marker), " ", body) : make("li", "", body);
  });
  return make(areSteps ? "ol" : "ul", "", ...drawn);
}

/** A row leaves its empty cells out, so a new header goes after the one that it follows in its row. */
function headersOf(rows) {
  const headers = [];
  for (const row of rows) {
    let next = 0;
    for (const header of row.cells.keys()) {
      if (!headers.includes(header)) headers.splice(next, 0, header);
      next = headers.indexOf(header) + 1;
    }
  }
  return headers;
}

function table(rows, inline) {
  const headers = headersOf(rows);
  const head = (header, scope) => (header ? Object.assign(make("th", "", header), { scope }) : make("td"));
  const cell = (row, header) => make("td", "", ...(row.cells.has(header) ? inline(row.cells.get(header)) : []));
  const drawn = make("table");
  if (rows.length === 1 && headers.length > WIDEST_LONE_ROW) {
    drawn.createTBody().append(...headers.map((header) => make("tr", "", head(header, "row"), cell(rows[0], header))));
  } else {
    const line = (row) => make("tr", "", ...headers.map((header) => cell(row, header)));
    drawn.createTHead().append(make("tr", "", ...headers.map((header) => head(header, "col"))));
    drawn.createTBody().append(...rows.map(line));
  }
  return scrollable(make("div", "table", drawn));
}

function code([block], inline) {
  const text = make("code", "", ...inline(block));
  const copier = button("copy", () => copy(text, copier), "Copy");
  copier.ariaLive = "polite";
  return make("div", "code", scrollable(make("pre", "", text)), copier);
}

/** Lets the keyboard scroll it. */
function scrollable(element) {
  return Object.assign(element, { tabIndex: 0 });
}

async function copy(text, copier) {
  let copied = true;
  try {
    await navigator.clipboard.writeText(text.textContent);
  } catch {
    // A page that comes from another machine without TLS has no navigator.clipboard.
    getSelection().selectAllChildren(text);
    copied = document.execCommand("copy");
  }
  copier.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (copier.textContent = "Copy"), COPIED_FOR);
}
