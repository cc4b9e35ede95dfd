// A guest's own view: where their data is, how to take it along, and how to erase it.

import { dialog } from "./dialog.js";
import { call, h, url } from "./dom.js";
import { confirmed, copyButton, megabytes } from "./parts.js";

export function mount({ element }) {
  const [usage, shown] = [h("small"), h("div", { class: "line" })];
  const { body, attempt } = dialog(element, "guest", "Your data", async () => {
    shown.replaceChildren(h("button", { class: "button", click: () => attempt(showCode) }, "Show my code"));
    const { name, stored_bytes, storage_mb } = await call("GET", "me");
    usage.textContent = `The owner knows you as ${name}. You have used ${megabytes(stored_bytes)} of ${storage_mb} MB.`;
  });

  async function showCode() {
    const code = await call("POST", "me/code");
    shown.replaceChildren(h("code", {}, code), copyButton("Copy the code", () => code));
  }

  const becomeAnother = (method, path, fields) =>
    attempt(async () => {
      await call(method, path, fields);
      location.replace(location.pathname);
    });

  async function erase() {
    for (const key of Object.keys(localStorage)) if (key.startsWith("crossfade.")) localStorage.removeItem(key);
    await becomeAnother("DELETE", "me");
  }

  const box = h("input", { type: "text", "aria-label": "Recovery code", placeholder: "A code from before", required: true });
  const submit = (event) => (event.preventDefault(), becomeAnother("PUT", "me/code", { code: box.value }));
  const download = (path, label) => h("a", { class: "button", href: url(path), download: true }, label);
  const section = (title, hint, ...content) => h("section", {}, h("h3", {}, title), h("small", {}, hint), ...content);
  body.classList.add("sharing");
  body.append(
    h(
      "section",
      {},
      h("p", {}, "Your chats, personas and files are stored on the machine of this app's owner, who can read its disk. Other guests can't see them."),
      usage,
    ),
    section("Recovery code", "It brings your data to another browser, or to a new link. Whoever has it can read your chats.", shown),
    section(
      "Use a code",
      "This browser then shows that code's data in place of its own.",
      h("form", { class: "line", submit }, box, h("button", { class: "button" }, "Use the code")),
    ),
    section(
      "Export",
      "Both files import back, here or in a Crossfade of your own.",
      h("div", { class: "line" }, download("export?format=json", "Export my chats"), download("personas/export", "Export my personas")),
    ),
    section("Erase", "This can't be undone.", h("div", { class: "line" }, confirmed("Erase my data", "Erase it for good", erase, "button"))),
  );
}
