// The dialog that asks before a document is replaced or removed.
import { $, make } from "./dom.js";

let lastAsked = Promise.resolve();

/** After a dialog, Chromium gives a text box its focus back but not its caret, so typing would do nothing. */
function restoreCaret() {
  const focused = document.activeElement;
  focused.blur();
  focused.focus();
}

function show({ title, text, choices, offerForAll = false }) {
  const dialog = $("question");
  const buttons = choices.map((choice) => Object.assign(make("button", "", choice), { value: choice }));
  buttons.at(-1).className = "primary";
  $("question-title").textContent = title;
  $("question-text").textContent = text;
  $("for-all-label").hidden = !offerForAll;
  $("for-all").checked = false;
  $("choices").replaceChildren(...buttons);
  dialog.returnValue = "";
  dialog.showModal();
  buttons[0].focus();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      restoreCaret();
      resolve({ choice: dialog.returnValue || choices[0], forAll: $("for-all").checked });
    };
  });
}

/** Resolves to {choice, forAll}. The first choice is the harmless one, which Escape also picks. */
export function choose(question) {
  lastAsked = lastAsked.then(() => show(question)); // an upload may ask while a removal is asking
  return lastAsked;
}
