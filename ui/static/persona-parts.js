// What the gallery and its editor share.

import { h, url } from "./dom.js";

/** The route `what` for one persona. */
export const about = (what, persona) => `personas/${what}?${new URLSearchParams({ persona })}`;

/** Its picture, or else its emoji or its initial, on a colour of its own. */
export function avatar({ name, picture, emoji, preview }) {
  const letters = [...name];
  const hue = letters.reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 0);
  const mark = emoji || letters[0]?.toUpperCase();
  const tile = h("span", { class: "persona-avatar", style: `--hue: ${hue}`, "aria-hidden": "true" });
  const src = preview || (picture && url(`${about("avatar", name)}&version=${picture}`));
  tile.append(src ? h("img", { loading: "lazy", alt: "", src, error: () => tile.replaceChildren(mark) }) : mark ?? "");
  return tile;
}

/** A button, and the hidden input that it opens. */
export function filePicker(label, attributes, chosen) {
  const change = () => {
    const files = [...input.files];
    input.value = ""; // Or choosing the same file again would do nothing.
    if (files.length) chosen(files);
  };
  const input = h("input", { type: "file", hidden: true, change, ...attributes });
  return [h("button", { type: "button", class: "button", click: () => input.click() }, label), input];
}
