import { dialog } from "./dialog.js";

export function mount({ element }) {
  dialog(element, "archive", "Import and export", () => {});
}
