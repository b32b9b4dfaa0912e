// Turns a drop or a choice of files into {name, read} sources. `name` has the folders, and `read()` gives the File.
import { $ } from "./dom.js";

const isHidden = (name) => name.startsWith(".") || name.startsWith("~$");

function fromFile(file) {
  return { name: file.webkitRelativePath || file.name, read: async () => file };
}

async function* childrenOf(folder) {
  const reader = folder.createReader();
  for (;;) {
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject)); // 100 at most
    if (!some.length) return;
    yield* some;
  }
}

async function* walk(entry) {
  const name = entry.fullPath.slice(1);
  if (entry.isFile) {
    yield { name, read: () => new Promise((resolve, reject) => entry.file(resolve, reject)) };
    return;
  }
  try {
    for await (const child of childrenOf(entry)) {
      if (!isHidden(child.name)) yield* walk(child);
    }
  } catch (error) {
    yield { name: entry.name, read: () => Promise.reject(error) }; // listed as a failed upload
  }
}

async function fromDrop({ items }) {
  // The items can be read only until the first await.
  const files = [...items].filter(({ kind }) => kind === "file");
  const dropped = files.map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const sources = [];
  for (const { entry, file } of dropped) {
    if (entry?.isDirectory) for await (const source of walk(entry)) sources.push(source);
    else sources.push(fromFile(file));
  }
  return sources;
}

function listenToPicker(opener, input, add) {
  opener.onclick = () => input.click();
  input.onchange = () => {
    const sources = [...input.files].map(fromFile);
    input.value = ""; // so that the same file can be chosen again
    add(sources.filter(({ name }) => !name.split("/").slice(1).some(isHidden)));
  };
}

export function onFiles(add) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  listenToPicker($("choose-files"), $("files"), add);
  listenToPicker($("choose-folder"), $("folder"), add);
  document.ondragover = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.add("dragging");
  };
  document.ondragleave = () => document.body.classList.remove("dragging");
  document.ondrop = async (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.remove("dragging");
    add(await fromDrop(event.dataTransfer));
  };
}
