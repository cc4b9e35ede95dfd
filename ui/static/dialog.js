// A view that lies over the chat. `publish("view", name)` opens it.

import { canvas, h, publish, subscribe } from "./dom.js";

/** Gives the dialog's `body`, and `attempt`, which runs an action and shows why it failed. */
export function dialog(element, name, title, opened) {
  const body = h("div", { class: "dialog-body" });
  const words = h("p", { role: "alert" });
  const problem = h("div", { class: "problem", hidden: true }, words);
  const close = () => root.close();
  const root = canvas(
    element,
    {
      class: "dialog",
      "aria-label": title,
      close: () => root.open || publish("view", ""),
      mousedown: (event) => event.target === root && close(),
      // Or the chat's shortcuts would act behind it.
      keydown: (event) => event.stopPropagation(),
    },
    "dialog",
  );
  const head = h("header", {}, h("h2", {}, title), h("button", { class: "quiet", click: close }, "Close"));
  root.append(head, problem, body);

  async function attempt(action) {
    problem.hidden = true;
    try {
      return await action();
    } catch (error) {
      words.textContent = error.message;
      problem.hidden = false;
    }
  }

  // Later, so that the caller has what is returned by the time that `opened` runs.
  queueMicrotask(() =>
    subscribe("view", (view) => {
      if (view !== name || root.open) return;
      root.showModal();
      attempt(opened);
    }),
  );
  return { body, attempt, close, isOpen: () => root.open };
}
