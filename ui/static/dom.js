// What the scripts share. They tell each other things through events on the document.

/** Builds an element. Strings among the children become text, never markup. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.filter((child) => child));
  return element;
}

/** Gradio redraws `element` whenever its value changes, so a script draws beside it. */
export function canvas(element, attributes = {}, tag = "div") {
  const root = h(tag, attributes);
  element.closest(".block").append(root);
  return root;
}

const latest = new Map();

export function publish(name, value) {
  latest.set(name, value);
  document.dispatchEvent(new CustomEvent(`crossfade:${name}`, { detail: value }));
}

/** The listener gets the latest value at once, since scripts mount in any order. */
export function subscribe(name, listener) {
  document.addEventListener(`crossfade:${name}`, (event) => listener(event.detail));
  if (latest.has(name)) listener(latest.get(name));
}

export const url = (path) => new URL(`ui/${path}`, document.baseURI);

/** Null if the server is away or refuses. */
export async function getJson(path) {
  try {
    const response = await fetch(url(path));
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const messageBox = () => document.querySelector("#message textarea");

export function setDraft(text) {
  messageBox().value = text;
  messageBox().dispatchEvent(new Event("input", { bubbles: true }));
}
