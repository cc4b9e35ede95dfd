// One message of the transcript. `blocks` are the only HTML here, and ui/markdown.py made them safe.

import { h } from "./dom.js";

function copyButton(label, text) {
  const button = h("button", { class: "quiet copy", "aria-label": label, click: copy }, "Copy");
  async function copy() {
    try {
      await navigator.clipboard.writeText(text());
      button.textContent = "Copied";
    } catch {
      button.textContent = "Not allowed to copy";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }
  return button;
}

function block(html) {
  const element = h("div", { class: "part" });
  element.innerHTML = html;
  for (const pre of element.querySelectorAll("pre")) {
    const language = pre.querySelector("code").className.replace("language-", "");
    const bar = h("div", { class: "bar" }, h("span", {}, language), copyButton("Copy code", () => pre.textContent));
    const frame = h("div", { class: "code" }, bar);
    pre.tabIndex = 0; // So that the keyboard can scroll a long line.
    pre.replaceWith(frame);
    frame.append(pre);
  }
  return element;
}

export const userMessage = (view) =>
  h("article", { class: "message user", "aria-label": "You" }, h("div", { class: "body" }, view.text));

export class Reply {
  constructor(view, { retry, edit }) {
    this.id = view.id;
    this.body = h("div", { class: "body" });
    this.mix = h("span", { class: "mix" });
    this.facts = h("span", { class: "facts" });
    this.notes = h("div", { class: "notes" });
    this.error = h("p");
    this.element = h(
      "article",
      { class: "message reply", "aria-label": "Reply" },
      h("header", {}, this.mix, this.facts, copyButton("Copy reply", () => this.text)),
      this.body,
      this.notes,
      h(
        "div",
        { class: "problem" },
        this.error,
        h("button", { class: "quiet last-only", click: retry }, "Try again"),
        h("button", { class: "quiet", click: edit }, "Edit my text"),
      ),
    );
    this.update(view);
  }

  update(view) {
    this.text = view.text;
    this.element.dataset.status = view.status;
    this.element.setAttribute("aria-busy", view.status === "open");
    this.element.style.setProperty("--share", `${Math.min(Math.max(view.scale, 0), 1) * 100}%`);
    this.mix.textContent = view.mix;
    this.facts.textContent = [view.model, view.speed].filter(Boolean).join(" · ");
    this.notes.replaceChildren(...view.notes.map((note) => h("p", {}, note)));
    this.error.textContent = view.error ?? "";
    this.body.dataset.waiting = view.waiting;
    while (this.body.children.length > view.keep) this.body.lastChild.remove();
    this.body.append(...view.blocks.map(block));
  }
}
