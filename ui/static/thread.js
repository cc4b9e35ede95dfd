// The messages on the page. They stand in sections, which the browser skips while they are out of view,
// so a long chat opens and streams as fast as a short one and Find still finds all of it.

import { h } from "./dom.js";
import { Message } from "./message.js";

const SECTION = 20;

export class Thread {
  element = h("div", { class: "thread" });
  /** By position, with holes for those that have not arrived. */
  #messages = [];
  #count = 0;
  #keep = null;
  #actions;

  constructor(actions) {
    this.#actions = actions;
  }

  get last() {
    return this.#messages[this.#count - 1];
  }

  /** The last message up to which nothing need be sent again. */
  get have() {
    const missing = this.#messages.findIndex((message) => !message || message.view.status === "open");
    return this.#messages[(missing < 0 ? this.#messages.length : missing) - 1]?.id;
  }

  find(id) {
    return this.#messages.find((message) => message?.id === id);
  }

  /** Null asks for the last question of all. */
  questionBefore(reply) {
    const end = reply ? this.#messages.indexOf(reply) : this.#count;
    return this.#messages.slice(0, end).findLast((message) => message?.view.role === "user");
  }

  clear(...instead) {
    [this.#messages, this.#count, this.#keep] = [[], 0, null];
    this.element.replaceChildren(...instead);
  }

  /** What goes stays until its successor is here, so that the view does not jump in between. */
  expect(count, keep) {
    [this.#count, this.#keep] = [count, keep];
    if (count === keep) this.place(keep, []);
  }

  place(at, views) {
    if (this.#keep !== null) this.#cut();
    for (let index = at + views.length - 1; index >= at; index--) {
      const message = (this.#messages[index] = new Message(views[index - at], this.#actions));
      const next = (index + 1) % SECTION ? this.#messages[index + 1] : null;
      this.element.children[Math.floor(index / SECTION)].insertBefore(message.element, next?.element ?? null);
    }
    this.last?.element.classList.add("last");
  }

  #cut() {
    for (const message of this.#messages.splice(this.#keep)) message?.element.remove();
    this.#messages.at(-1)?.element.classList.remove("last");
    this.#keep = null;
    const sections = Math.ceil(this.#count / SECTION);
    while (this.element.children.length > sections) this.element.lastChild.remove();
    while (this.element.children.length < sections) this.element.append(h("div", { class: "section" }));
  }
}
