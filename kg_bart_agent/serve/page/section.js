// The dialog that shows the section around a citation.
import { api } from "./api.js";
import { $, button, errorNotice, make } from "./dom.js";
import { findEvidence } from "./evidence.js";
import { render } from "./render.js";

const CHANGED = "This document has changed or been removed since the reply. This is what it said then.";
let loading;

async function sectionOrReason(passage, isEvidence, signal) {
  try {
    const { text, source } = await api(`windows/${passage.window}`, { signal });
    // A saved chat may outlive its base, and another base gives the same number to another section.
    if (source === passage.source) return render(text, isEvidence ? findEvidence(text, passage.text) : []);
  } catch (error) {
    const retry = button("", () => openSection(passage, isEvidence), "Retry");
    if (error.status !== 404) return [errorNotice(make("span", "", error.message), retry)];
  }
  return [make("p", "notice", CHANGED), ...render(passage.text)];
}

/** A section that is merely near the question holds no evidence, so nothing in it is marked. */
export async function openSection(passage, isEvidence) {
  loading?.abort();
  loading = new AbortController();
  const { signal } = loading;
  $("section-title").textContent = passage.title || passage.source;
  $("section-source").textContent = passage.source;
  $("section-text").replaceChildren(make("p", "hint", "Loading…"));
  if (!$("section").open) $("section").showModal();
  const content = await sectionOrReason(passage, isEvidence, signal);
  if (signal.aborted) return;
  $("section-text").replaceChildren(...content);
  $("section-text").querySelector("mark")?.scrollIntoView({ block: "center" });
}

export function startSection() {
  $("section").onmousedown = (event) => {
    if (event.target === $("section")) $("section").close(); // the backdrop
  };
}
