// What is not sent yet, kept in the browser for each chat. A part is "text" or "files".

const key = (chat, part) => `crossfade.draft.${chat ?? "new"}.${part}`;

export function readDraft(chat, part) {
  try {
    return JSON.parse(localStorage.getItem(key(chat, part)));
  } catch {
    return null;
  }
}

/** False if the browser has no room for it, or stores nothing. */
export function keepDraft(chat, part, value) {
  try {
    localStorage.removeItem(key(chat, part));
    if (value?.length) localStorage.setItem(key(chat, part), JSON.stringify(value));
    return true;
  } catch {
    return !value?.length;
  }
}
