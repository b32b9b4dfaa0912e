// Everything from a user or a document reaches the page through append(), so it stays text.
const $ = (id) => document.getElementById(id);
const WORD = /([\p{L}\p{N}]+)/u;
const HISTORY_SENT = 100;
let messages = [];

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

async function api(path, method = "GET", body = undefined) {
  const headers = $("key").value ? { Authorization: `Bearer ${$("key").value}` } : {};
  const response = await fetch(`v1/${path}`, { method, body, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  $("unlock").hidden = response.status !== 401;
  const answer = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "Enter the API key." : answer.error.message);
  return answer;
}

async function attempt(action) {
  $("problem").textContent = "";
  try {
    await action();
  } catch (error) {
    $("problem").textContent = error.message;
  }
}

// Marks each run of two or more words that the reply also has, side by side.
function marked(text, reply) {
  const words = (value) => value.split(WORD).filter((_, at) => at % 2).map((word) => word.toLowerCase());
  const pairs = new Set(words(reply).map((word, at, all) => `${word} ${all[at + 1]}`));
  const own = words(text);
  const joined = (at) => pairs.has(`${own[at]} ${own[at + 1] ?? ""}`);
  const nodes = [];
  text.split(WORD).forEach((piece, at) => {
    const word = Math.floor((at - 1) / 2);
    const taken = joined(word) || (at % 2 && joined(word - 1));
    if (taken && nodes.at(-1) instanceof Element) nodes.at(-1).append(piece);
    else nodes.push(taken ? make("mark", "", piece) : piece);
  });
  return nodes;
}

function showReply({ content, citations, candidates }) {
  const reply = make("div", "reply", make("p", "text", content));
  for (const { title, text, source } of citations) {
    const origin = make("cite", "", make("b", "", title), ` · ${source}`);
    reply.append(make("blockquote", "", make("p", "", ...marked(text, content)), origin));
  }
  const rows = candidates
    .map(({ title, text, score }) => make("li", "", make("span", "score", score.toFixed(3)), ` ${title}: ${text}`));
  if (rows.length) reply.append(make("details", "", make("summary", "", "Ranked candidates"), make("ol", "", ...rows)));
  $("log").append(reply);
  $("log").scrollTop = $("log").scrollHeight;
}

async function listDocuments() {
  const { data } = await api("documents");
  const rows = data.map(({ name, passages }) => {
    const button = make("button", "", "Remove");
    button.setAttribute("aria-label", `Remove ${name}`);
    button.onclick = () => attempt(async () => {
      if (!confirm(`Remove ${name} from the knowledge base?`)) return;
      await api(`documents/${encodeURIComponent(name)}`, "DELETE");
      $("status").textContent = `Removed ${name}.`;
      await listDocuments();
      $("files").focus();
    });
    const size = make("small", "", `${passages} passage${passages === 1 ? "" : "s"}`);
    return make("li", "", make("span", "", name, size), button);
  });
  $("documents").replaceChildren(...rows);
}

async function addFiles(files) {
  const lines = [];
  for (const file of files) {
    $("status").textContent = `Adding ${file.name}…`;
    try {
      const { replaced, notes } = await api(`documents/${encodeURIComponent(file.name)}`, "PUT", file);
      lines.push([`${replaced ? "Replaced" : "Added"} ${file.name}.`, ...notes.map((note) => `Note: ${note}.`)].join(" "));
    } catch (error) {
      lines.push(`${file.name}: ${error.message}`);
    }
  }
  await attempt(listDocuments);
  $("status").textContent = lines.join("\n");
  $("files").value = "";
}

$("ask").onsubmit = (event) => {
  event.preventDefault();
  const content = $("message").value.trim();
  if (!content || $("log").ariaBusy === "true") return;
  const line = make("p", "user", content);
  const chat = messages;
  $("log").append(line);
  $("message").value = "";
  $("log").ariaBusy = "true";
  attempt(async () => {
    try {
      const sent = [...chat.slice(-HISTORY_SENT), { role: "user", content }];
      const body = JSON.stringify({ messages: sent, include_candidates: true });
      const { message } = (await api("chat/completions", "POST", body)).choices[0];
      chat.push(sent.at(-1), { role: "assistant", content: message.content });
      if (chat === messages) showReply(message);
    } catch (error) {
      line.remove();
      $("message").value ||= content;
      throw error;
    } finally {
      $("log").ariaBusy = "false";
    }
  });
};
$("new").onclick = () => {
  messages = [];
  $("log").replaceChildren();
  $("message").focus();
};
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  attempt(listDocuments);
};
$("files").onchange = () => addFiles([...$("files").files]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length) addFiles([...event.dataTransfer.files]);
};
attempt(listDocuments);
