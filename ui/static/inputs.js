// Keeps what was typed.

import { messageBox, setDraft, subscribe } from "./dom.js";
import { keepDraft, readDraft } from "./drafts.js";

export function mount() {
  let chat;
  const keep = () => chat !== undefined && keepDraft(chat, "text", messageBox().value);
  document.addEventListener("input", (event) => event.target === messageBox() && keep());
  subscribe("sent", () => keepDraft(chat, "text", ""));
  subscribe("chat", (id) => {
    if (id === chat) return;
    const typedAlready = chat === undefined && messageBox().value;
    chat = id;
    setDraft(typedAlready || (readDraft(chat, "text") ?? ""));
  });

  // On leaving a number box, Gradio would turn what is not a number into 0.
  const keepBlank = (event) => event.target.type === "number" && !event.target.value && event.stopPropagation();
  document.addEventListener("blur", keepBlank, true);
}
