// Why the last action was refused.

import { canvas, h, subscribe } from "./dom.js";

export function mount({ element, props, watch }) {
  const words = h("p", { role: "alert" });
  const root = canvas(element, { class: "problem", hidden: true });
  const show = (text) => {
    root.hidden = !text;
    words.textContent = text;
  };
  root.append(words, h("button", { class: "quiet", click: () => show("") }, "Dismiss"));
  watch("value", () => show(props.value?.text ?? ""));
  subscribe("notice", show);
  subscribe("open", () => show(""));
}
