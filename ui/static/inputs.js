// Mends two ways in which Gradio's inputs lose what was typed.

import { messageBox, setDraft } from "./dom.js";

export function mount() {
  // Gradio reloads the page when the server comes back after a failed call.
  addEventListener("pagehide", () => sessionStorage.setItem("draft", messageBox().value));
  if (!messageBox().value) setDraft(sessionStorage.getItem("draft") ?? "");

  // On leaving a number box, Gradio would turn what is not a number into 0.
  const keepBlank = (event) => event.target.type === "number" && !event.target.value && event.stopPropagation();
  document.addEventListener("blur", keepBlank, true);
}
