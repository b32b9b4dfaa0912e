// The API key, and the form that asks for it.
import { $ } from "./dom.js";
import { load, save } from "./saved.js";

let key = load("key", "");

function setKey(value) {
  key = value;
  save("key", key);
  $("forget").hidden = !key;
}

/** A header holds bytes, so the key goes as UTF-8. A browser refuses to send a character such as an en dash. */
export function authorization() {
  if (!key) return {};
  return { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` };
}

export function askForKey() {
  if (key) $("key-problem").textContent = "That key is wrong.";
  setKey("");
  if (!$("unlock").hidden) return;
  $("unlock").hidden = false;
  $("key").focus();
  $("key").select();
}

export function acceptKey() {
  if ($("unlock").contains(document.activeElement)) $("message").focus();
  $("unlock").hidden = true;
  $("unlock").reset();
}

export function startKey(onNewKey) {
  $("forget").hidden = !key;
  $("forget").onclick = () => {
    setKey("");
    location.reload();
  };
  $("unlock").onsubmit = (event) => {
    event.preventDefault();
    $("key-problem").textContent = "";
    setKey($("key").value.trim());
    onNewKey();
  };
}
