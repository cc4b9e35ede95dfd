import { dialog } from "./dialog.js";

export function mount({ element }) {
  dialog(element, "personas", "Personas", () => {});
}
