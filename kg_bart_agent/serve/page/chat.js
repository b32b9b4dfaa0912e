// The conversation. A turn is {question} with a `reply`, an `error`, `isGuide`, or nothing more while it waits.
import { api } from "./api.js";
import { base, onBaseChange } from "./base.js";
import { $, button, errorNotice, make } from "./dom.js";
import { drawGuide } from "./guide.js";
import { drawReply } from "./reply.js";
import { load, save } from "./saved.js";

const TURNS_SENT = 40;
const TURNS_SAVED = 200;
const ASKS_FOR_GUIDE = /^(help|what (else )?(can|could|should) (i|we) ask( you)?( about)?( here)?)[\s?!.]*$/i;
const INTERRUPTED = "The page was reloaded before the reply came.";

let turns = load("chat", []);
let waiting = null; // the AbortController of the request under way

const isSettled = (turn) => turn.reply || turn.error || turn.isGuide;
const saveTurns = () => save("chat", turns.slice(-TURNS_SAVED));

function drawOutcome(turn) {
  if (turn.reply) return drawReply(turn.reply);
  if (turn.isGuide) return make("div", "reply has-guide", drawGuide(ask));
  if (!turn.error) return make("p", "pending", "Looking through the documents");
  const retry = button("", () => answer(turn, retry.closest(".turn")), "Retry");
  return errorNotice(make("span", "", turn.error), retry);
}

function addTurn(turn) {
  const question = Object.assign(make("p", "user", turn.question), { dir: "auto" });
  return $("log").appendChild(make("div", "turn", question, drawOutcome(turn)));
}

/** A turn that is taller than the screen is shown from its start. */
function bringIntoView(element) {
  const fits = element.offsetHeight < $("scroller").clientHeight;
  element.scrollIntoView({ block: fits ? "end" : "start" });
}

export function showNewest() {
  if (turns.length) bringIntoView($("log").lastChild);
  else $("scroller").scrollTop = 0;
}

function showOutcome(turn, element) {
  if (element.contains(document.activeElement)) $("message").focus();
  element.lastChild.replaceWith(drawOutcome(turn));
  bringIntoView(element);
  saveTurns();
}

function messagesUpTo(turn) {
  const answered = turns.slice(0, turns.indexOf(turn)).filter(({ reply }) => reply);
  const history = answered.slice(-TURNS_SENT).flatMap(({ question, reply }) => [
    { role: "user", content: question },
    { role: "assistant", content: reply.content },
  ]);
  return [...history, { role: "user", content: turn.question }];
}

function setWaiting(controller) {
  waiting = controller;
  $("send").ariaDisabled = String(Boolean(waiting));
}

async function answer(turn, element) {
  if (waiting) return;
  setWaiting(new AbortController());
  const { signal } = waiting;
  delete turn.error;
  showOutcome(turn, element);
  const body = JSON.stringify({ messages: messagesUpTo(turn), include_candidates: true, include_sources: false });
  const headers = { "Content-Type": "application/json" };
  try {
    turn.reply = (await api("chat/completions", { method: "POST", body, headers, signal })).choices[0].message;
  } catch (error) {
    turn.error = error.message;
  }
  if (signal.aborted) return; // by New chat
  setWaiting(null);
  showOutcome(turn, element);
}

function ask(question) {
  if (waiting) return;
  const turn = { question, isGuide: Boolean(base.overview) && ASKS_FOR_GUIDE.test(question) };
  turns.push(turn);
  drawWelcome();
  const element = addTurn(turn);
  $("message").focus();
  if (turn.isGuide) showOutcome(turn, element);
  else answer(turn, element);
}

function drawWelcome() {
  $("welcome").replaceChildren(...(turns.length ? [] : [drawGuide(ask)]));
}

function drawGuides() {
  drawWelcome();
  for (const reply of $("log").querySelectorAll(".has-guide")) reply.replaceChildren(drawGuide(ask));
}

function setDraft(text) {
  const box = $("message");
  if (box.value !== text) box.value = text;
  save("draft", text);
  box.style.height = "";
  if (text) box.style.height = `${box.scrollHeight}px`;
}

function sendDraft(event) {
  event.preventDefault();
  const question = $("message").value.trim();
  if (!question || waiting) return;
  setDraft("");
  ask(question);
}

export function newChat() {
  waiting?.abort();
  setWaiting(null);
  turns = [];
  saveTurns();
  setDraft("");
  for (const id of ["log", "section-title", "section-source", "section-text"]) $(id).replaceChildren();
  drawWelcome();
  showNewest();
  $("message").focus();
}

export function startChat() {
  for (const turn of turns) {
    if (!isSettled(turn)) turn.error = INTERRUPTED;
    addTurn(turn);
  }
  setDraft(load("draft", ""));
  showNewest();
  onBaseChange(drawGuides);
  $("ask").onsubmit = sendDraft;
  $("help").onclick = () => ask($("help").textContent);
  $("message").oninput = () => setDraft($("message").value);
  $("message").onkeydown = (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) sendDraft(event);
  };
}
