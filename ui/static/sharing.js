// The owner's Sharing view: the link, who is here, and what they may do.

import { dialog } from "./dialog.js";
import { call, h } from "./dom.js";
import { confirmed, copyButton, megabytes } from "./parts.js";
import { rules } from "./sharing_rules.js";

const date = (seconds) => new Date(seconds * 1000).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
const count = (number, one, many) => `${number} ${number === 1 ? one : many}`;

export function mount({ element }) {
  const [links, load, guests, settings] = [h("section"), h("p", { role: "status" }), h("ul", { "aria-label": "Guests" }), h("div")];
  const { body, attempt, isOpen } = dialog(element, "sharing", "Share", async () => {
    settings.replaceChildren(...rules(await refresh(), act));
  });
  body.classList.add("sharing");
  body.append(links, h("section", {}, h("h3", {}, "Guests"), load, guests), settings);

  let timer;
  const drawn = new Map();

  /** Only what has changed is drawn again, so that a button is not taken from under a finger. */
  function redraw(parent, facts, build) {
    if (drawn.get(parent) === JSON.stringify(facts)) return;
    drawn.set(parent, JSON.stringify(facts));
    parent.replaceChildren(...build().filter(Boolean));
  }

  async function refresh() {
    clearTimeout(timer);
    if (!isOpen()) return;
    const known = await call("GET", "sharing");
    redraw(links, [known.link, known.addresses], () => linkPanel(known));
    const { running, waiting, requests } = known.load;
    const here = known.guests.filter((guest) => guest.present).length;
    load.textContent = [
      `${here} connected`,
      `${count(running, "reply", "replies")} running`,
      `${waiting} waiting`,
      `${count(requests, "request", "requests")} in the last minute`,
    ].join(" · ");
    redraw(guests, known.guests.map(({ id }) => id), () => known.guests.map(guestRow));
    known.guests.forEach((guest, index) => (guests.children[index].querySelector("small").textContent = activity(guest)));
    clearTimeout(timer);
    timer = setTimeout(() => refresh().catch(() => {}), known.link.state === "opening" ? 500 : 2000);
    return known;
  }

  const act = (method, path, fields) =>
    attempt(async () => {
      await call(method, `sharing/${path}`, fields);
      await refresh();
      return true;
    });

  function address(url, note, ...buttons) {
    const code = h("img", { alt: `QR code of ${url}`, width: 148, height: 148 });
    call("GET", `sharing/code?${new URLSearchParams({ url })}`).then((source) => (code.src = source), code.remove.bind(code));
    const link = h("div", { class: "line" }, h("a", { href: url, target: "_blank" }, url), copyButton("Copy the link", () => url));
    return h("div", { class: "address" }, code, h("div", {}, link, h("small", {}, note), h("div", {}, ...buttons)));
  }

  function linkPanel({ link, addresses }) {
    const close = h("button", { class: "button", click: () => act("DELETE", "link") }, link.url ? "Close the link" : "Cancel");
    const open = h("button", { class: "button primary", click: () => act("POST", "link") }, "Open a link");
    const states = {
      closed: () => h("div", { class: "line" }, open, h("small", {}, "It is public, lasts up to a week, and goes through Gradio's servers.")),
      opening: () => h("div", { class: "line" }, h("span", { role: "status" }, "Opening a link…"), close),
      open: () => address(link.url, `It lasts until ${date(link.ends_at)} at most, while this app runs.`, close),
    };
    return [
      h("p", {}, "Guests get chats and personas of their own, on the models that you have loaded. They see nothing of yours."),
      states[link.state](),
      link.problem && h("div", { class: "problem" }, h("p", { role: "alert" }, link.problem)),
      ...addresses.map((url) => address(url, "It lasts while this app runs.")),
    ];
  }

  function activity({ present, seen_at, running, waiting, stored_bytes }) {
    const now = [running && `${running} running`, waiting && `${waiting} waiting`];
    return [present ? "Connected" : `Last here ${date(seen_at)}`, ...now, megabytes(stored_bytes)].filter(Boolean).join(" · ");
  }

  function guestRow({ id, name }) {
    const remove = confirmed("Remove", "Remove and erase their data", () => act("DELETE", `guests/${id}`));
    return h("li", { class: "line" }, h("strong", {}, name), h("small"), id.startsWith("guest:") && remove);
  }
}
