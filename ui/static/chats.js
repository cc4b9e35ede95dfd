// The list of chats.

import { canvas, getJson, h, messageBox, publish, subscribe, url } from "./dom.js";

export function mount({ element }) {
  const list = h("ul");
  const go = (id) => (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    publish("open", id);
    messageBox().focus();
  };
  const view = (name, label) => h("button", { class: "quiet", click: () => publish("view", name) }, label);
  canvas(element, { "aria-label": "Chats" }, "nav").append(
    h("div", { class: "brand" }, h("img", { src: url("static/logo.svg"), alt: "" }), "Crossfade"),
    h("button", { class: "new", click: go(null) }, "New chat"),
    list,
    h("div", { class: "views" }, view("personas", "Personas"), view("models", "Models"), view("archive", "Import and export")),
  );

  subscribe("chat", async (current) => {
    const chats = await getJson("chats");
    if (!chats) return;
    const link = ({ id, title }) =>
      h("a", { href: `?chat=${id}`, "aria-current": id === current && "page", click: go(id) }, title);
    list.replaceChildren(...chats.map((chat) => h("li", {}, link(chat))));
  });
}
