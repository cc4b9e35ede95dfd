// The conversation. It reads its own stream, so a token costs no round trip through Gradio.

import { canvas, getJson, h, jsonLines, messageBox, publish, setDraft, sleep, subscribe, url } from "./dom.js";
import { Reply, userMessage } from "./message.js";

const NEAR_END_PX = 60;

function welcome(examples, choose) {
  const card = (example, index) =>
    h(
      "button",
      { class: "example", click: () => choose(index) },
      h("strong", {}, example.title),
      h("span", {}, `“${example.message}”`),
      h(
        "small",
        {},
        h("i", { class: "b" }, example.b),
        h("b", {}, String(example.scale).replace("-", "−")),
        h("i", { class: "a" }, example.a),
      ),
    );
  return h(
    "section",
    { class: "welcome" },
    h("img", { src: url("static/logo.svg"), alt: "" }),
    h("h1", {}, "Two personas, one voice"),
    h("p", {}, "The slider mixes them for every token. Blend the two, or push one past itself."),
    h("div", { class: "examples" }, ...examples.map(card)),
  );
}

function putBack(text) {
  const box = messageBox();
  if (!box.value.includes(text)) setDraft(box.value ? `${box.value}\n\n${text}` : text);
  box.focus();
}

export async function mount({ element, props, watch, trigger }) {
  const { examples } = props.value;
  const thread = h("div", { class: "thread" });
  const scroller = canvas(element, { class: "scroller", role: "region", "aria-label": "Conversation", tabindex: 0 });
  const spoken = h("div", { class: "unseen", "aria-live": "polite" });
  scroller.append(thread, spoken);

  let chat = null;
  let reply = null;
  let question = "";
  let following = new AbortController();
  let pinned = true;

  scroller.addEventListener("scroll", () => {
    pinned = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
  });
  const keepPinned = () => pinned && chat && (scroller.scrollTop = scroller.scrollHeight);
  new ResizeObserver(keepPinned).observe(scroller);

  const busy = () => reply?.element.dataset.status === "open";

  function showButtons() {
    const hadFocus = ["send", "stop"].includes(document.activeElement?.id);
    document.body.classList.toggle("replying", busy());
    if (hadFocus && document.activeElement.offsetParent === null) messageBox().focus();
  }

  function draw(messages) {
    const elements = messages.map((view) => {
      if (view.role === "user") {
        question = view.text;
        return userMessage(view);
      }
      const text = question;
      reply = new Reply(view, { retry: () => trigger("retry"), edit: () => putBack(text) });
      return reply.element;
    });
    thread.replaceChildren(...elements);
  }

  function receive(line, justSent) {
    if (line.messages) draw(line.messages);
    else reply.update(line);
    const last = line.messages?.at(-1) ?? line;
    if (justSent && last.status !== "open") {
      spoken.textContent = last.error ?? last.text;
      if (last.error && !last.text && !messageBox().value) putBack(question);
    }
    showButtons();
    keepPinned();
  }

  /** Until the chat's reply has ended, through a dropped connection or a restart. */
  async function follow(justSent = false) {
    following.abort();
    const { signal } = (following = new AbortController());
    while (!signal.aborted) {
      try {
        const response = await fetch(url(`chats/${encodeURIComponent(chat)}`), { signal });
        if (response.status === 404) return open(null, { replace: true, first: true });
        for await (const line of jsonLines(response)) receive(line, justSent);
        if (!busy()) return;
      } catch (error) {
        if (!signal.aborted) console.warn("The chat's stream broke off.", error);
      }
      await sleep(1000);
    }
  }

  function setChat(id, replace) {
    if (id !== chat || replace) {
      const address = new URL(location);
      address.searchParams.set("chat", id ?? "new");
      history[replace ? "replaceState" : "pushState"](null, "", address);
    }
    chat = id;
    pinned = true;
    publish("chat", id);
  }

  function open(id, { replace = false, first = false } = {}) {
    setChat(id, replace);
    props.value = { chat };
    trigger("select", { chat, first });
    following.abort();
    reply = null;
    showButtons();
    if (chat) follow();
    else thread.replaceChildren(welcome(examples, (index) => trigger("example_select", { index })));
  }

  async function openFromAddress(first) {
    const named = new URLSearchParams(location.search).get("chat");
    const id = named ?? (await getJson("chats"))?.[0]?.id;
    open(id && id !== "new" ? id : null, { replace: true, first });
  }

  // A nonce marks a value from Python, which has just started a reply.
  watch("value", () => {
    if (!props.value?.nonce) return;
    setChat(props.value.chat, false);
    follow(true);
  });
  const stop = () => busy() && fetch(url(`chats/${chat}/stop`), { method: "POST" });
  document.addEventListener("click", (event) => event.target.closest("#stop") && stop());
  subscribe("escape", stop);
  subscribe("open", (id) => open(id));
  addEventListener("popstate", () => openFromAddress(false));
  document.addEventListener("visibilitychange", () => !document.hidden && chat && !busy() && follow());
  await openFromAddress(true);
}
