// Everything from a user or a document reaches the page through append() or textContent, so it stays text.

export const $ = (id) => document.getElementById(id);

export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

export function button(className, action, ...children) {
  return Object.assign(make("button", className, ...children), { type: "button", onclick: action });
}

export function errorNotice(...children) {
  return Object.assign(make("div", "notice error", ...children), { role: "alert" });
}

export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}
