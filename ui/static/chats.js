// The sidebar: the list of chats, its search, and the buttons that open the views.

import { chatRow } from "./chat_row.js";
import { call, canvas, getJson, h, publish, subscribe, url } from "./dom.js";
import { keepDraft } from "./drafts.js";
import { iconButton, storedNote } from "./parts.js";
import { hint, newChat } from "./shortcuts.js";

const PAGE = 50;
const MOST_AT_ONCE = 1000;
const TYPING_MS = 120;
const UNDO_MS = 30_000;

function period({ pinned, updated_at }) {
  if (pinned) return "Pinned";
  const date = new Date(updated_at * 1000);
  const days = Math.round((new Date().setHours(0, 0, 0, 0) - new Date(date).setHours(0, 0, 0, 0)) / 86_400_000);
  if (days < 8) return days < 1 ? "Today" : days < 2 ? "Yesterday" : "Previous 7 days";
  return date.toLocaleDateString("en", { month: "long", year: "numeric" });
}

export function mount({ element }) {
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search chats", maxlength: 200 });
  const list = h("ul");
  const nothing = h("p", { role: "status" });
  const more = h("button", { class: "quiet", hidden: true, click: () => load(chats.length) }, "Show more");
  const scroller = h("div", { class: "list" }, list, nothing, more);
  const toasts = h("div", { role: "status" });
  const view = (name, label) => h("button", { "data-icon": name, click: () => publish("view", name) }, label);
  const owners = [view("models", "Models"), view("sharing", "Share")];
  const guests = [view("guest", "Your data")];
  for (const part of [...owners, ...guests]) part.hidden = true;
  canvas(element, { "aria-label": "Chats" }, "nav").append(
    h("div", { class: "brand" }, h("img", { src: url("static/logo.svg"), alt: "" }), "Crossfade"),
    h("button", { "data-icon": "new", title: `New chat (${hint("new")})`, click: newChat }, "New chat"),
    h("label", { "data-icon": "search" }, search, h("kbd", { "aria-hidden": "true" }, hint("search"))),
    scroller,
    toasts,
    h(
      "div",
      { class: "views" },
      view("personas", "Personas"),
      ...owners,
      view("api", "API"),
      view("archive", "Import and export"),
      view("shortcuts", "Keyboard shortcuts"),
      ...guests,
      storedNote(),
    ),
  );

  let [chats, current, requests, typing] = [[], null, 0];

  /** From `offset` on. From the start, as many as are shown, so that the list keeps its place. */
  async function load(offset = 0) {
    const limit = offset ? PAGE : Math.min(Math.max(PAGE, chats.length), MOST_AT_ONCE);
    const [request, words] = [++requests, search.value.trim()];
    const page = await getJson(`chats?${new URLSearchParams({ search: words, limit, offset })}`);
    if (!page || request !== requests) return;
    const before = JSON.stringify(chats);
    chats = [...new Map([...chats.slice(0, offset), ...page].map((chat) => [chat.id, chat])).values()];
    more.hidden = page.length < limit;
    nothing.textContent = chats.length ? "" : words ? "No chat has these words." : "Your chats will be listed here.";
    if (!chats.length || JSON.stringify(chats) !== before) draw(Boolean(words));
  }

  function draw(searching) {
    const focused = list.contains(document.activeElement) && document.activeElement;
    if (focused?.tagName === "INPUT") return focused.addEventListener("blur", () => setTimeout(draw, 0, searching));
    const rows = chats.flatMap((chat, index) => {
      const starts = !searching && (!index || period(chat) !== period(chats[index - 1]));
      return [starts && h("li", { class: "period" }, period(chat)), chatRow(chat, { change, remove })];
    });
    list.replaceChildren(...rows.filter(Boolean));
    markCurrent();
    if (focused) rowOf(focused.closest("li").dataset.chat)?.querySelector(focused.tagName).focus();
  }

  const rowOf = (id) => list.querySelector(`[data-chat="${CSS.escape(id)}"]`);

  function markCurrent() {
    list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    rowOf(current)?.querySelector("a")?.setAttribute("aria-current", "page");
  }

  /** Tells whether it worked. */
  async function act(method, path, body) {
    const worked = await call(method, `chats/${path}`, body).then(
      () => true,
      (error) => publish("notice", error.message),
    );
    await load();
    return worked;
  }

  async function change({ id }, fields) {
    if ((await act("PATCH", id, fields)) && fields.title && id === current) document.title = `${fields.title} · Crossfade`;
  }

  async function remove({ id, title }) {
    const wasOpen = id === current;
    if (!(await act("DELETE", id))) return;
    if (wasOpen) publish("deleted");
    const button = h("button", { class: "quiet", click: undo }, "Undo");
    const toast = h("div", { class: "toast" }, h("span", {}, `Deleted “${title}”`), button, iconButton("close", "Dismiss", end));
    const timer = setTimeout(end, UNDO_MS);
    toasts.append(toast);
    button.focus();

    async function undo() {
      if (!(await act("POST", `${id}/restore`))) return;
      clearTimeout(timer);
      toast.remove();
      if (wasOpen) publish("open", id);
    }

    function end() {
      toast.remove();
      for (const part of ["text", "files"]) keepDraft(id, part, null);
    }
  }

  function searchAgain() {
    clearTimeout(typing);
    typing = setTimeout(() => {
      chats = [];
      scroller.scrollTop = 0;
      load();
    }, TYPING_MS);
  }

  search.addEventListener("input", searchAgain);
  search.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (event.key === "Enter") list.querySelector("a")?.click();
    else if (event.key === "ArrowDown") list.querySelector("a")?.focus();
    else if (event.key === "Escape" && search.value) {
      search.value = "";
      searchAgain();
    } else return;
    event.preventDefault();
    event.stopPropagation();
  });
  new IntersectionObserver((seen) => seen.at(-1).isIntersecting && load(chats.length)).observe(more);
  getJson("visitor").then((visitor) => {
    document.body.classList.toggle("guest", !visitor?.owner);
    for (const part of visitor?.owner ? owners : guests) part.hidden = false;
  });
  document.addEventListener("visibilitychange", () => document.hidden || load());
  subscribe("chats", () => load());
  subscribe("chat", (id) => {
    current = id;
    markCurrent();
    load();
  });
}
