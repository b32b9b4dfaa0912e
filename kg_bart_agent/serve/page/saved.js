// What survives a reload. Session storage belongs to one tab, so two tabs never overwrite each other's chat.

export function load(name, fallback) {
  try {
    return JSON.parse(sessionStorage.getItem(`kg-bart.${name}`)) ?? fallback;
  } catch {
    return fallback;
  }
}

/** An empty text or list leaves no entry. */
export function save(name, value) {
  try {
    sessionStorage.removeItem(`kg-bart.${name}`);
    if (value.length) sessionStorage.setItem(`kg-bart.${name}`, JSON.stringify(value));
  } catch {
    // Storage is blocked or full. The page still works until it is reloaded.
  }
}
