// The owner's Models view: every backend with its models.

import { dialog } from "./dialog.js";
import { call, h, publish, subscribe } from "./dom.js";
import { backendHead, gigabytes, modelRow } from "./model_rows.js";
import { chosenOptions, optionFields } from "./option_form.js";

// A list of thousands is narrowed by typing.
const MOST_ROWS = 40;

export function mount({ element }) {
  const { body, attempt, isOpen } = dialog(element, "models", "Models", () => (show(list), refresh()));
  const search = h("input", {
    type: "text",
    "aria-label": "Model to find or load",
    placeholder: "Search, or paste a hub name, a URL or a path",
    input: () => draw(),
  });
  const memory = h("small");
  const shelves = h("div");
  async function paste(event) {
    event.preventDefault();
    if (!search.value.trim() || !(await act("load", search.value))) return;
    search.value = "";
    draw();
    shelves.querySelector(`[aria-label="${CSS.escape(known.latest)}"]`)?.scrollIntoView({ block: "nearest" });
  }
  const list = h(
    "div",
    { class: "models" },
    h("form", { class: "paste", submit: paste }, search, h("button", { class: "button primary" }, "Load")),
    memory,
    shelves,
  );
  const show = (view) => body.replaceChildren(view);

  let known;
  let timer;
  let drawn = new Map();

  async function refresh() {
    clearTimeout(timer);
    if (!isOpen()) return;
    known = await call("GET", "models");
    draw();
    const busy = known.backends.some((b) => b.install?.running || b.models.some((m) => m.state === "loading"));
    clearTimeout(timer);
    timer = setTimeout(() => refresh().catch(() => {}), busy ? 500 : 2000);
  }

  const act = (action, id, options) =>
    attempt(async () => {
      await call("POST", `models/${action}`, { id, options });
      publish("models");
      await refresh();
      return true;
    });

  function detail(title, ...content) {
    const back = h("button", { class: "quiet", click: () => (show(list), search.focus()) }, "‹ All models");
    show(h("div", { class: "models detail" }, h("div", {}, back), h("h3", {}, title), ...content));
    back.focus();
  }

  const showLog = (id) =>
    attempt(async () => {
      const text = await call("GET", `models/log?id=${encodeURIComponent(id)}`);
      const log = h("pre", { tabindex: 0, "aria-label": "Log" }, text || "It has printed nothing.");
      detail(`Output of ${id}`, log);
      log.scrollTop = log.scrollHeight;
    });

  const showOptions = (id) =>
    attempt(async () => {
      const { fields } = await call("GET", `models/options?id=${encodeURIComponent(id)}`);
      const submit = async (event) => {
        event.preventDefault();
        if (await act("reload", id, chosenOptions(form))) show(list);
      };
      const load = h("div", {}, h("button", { class: "button primary" }, "Load with these options"));
      const form = h("form", { class: "options", submit }, ...optionFields(fields, "load"), load);
      detail(`Load options of ${id}`, form);
    });

  function draw() {
    if (!known) return;
    const free = (m) => `${gigabytes(m.free_gb)} of ${gigabytes(m.total_gb)} of ${m.on_gpu ? "GPU " : ""}memory is free.`;
    memory.textContent = known.memories.map(free).join(" ");
    const words = search.value.toLowerCase().split(/\s+/);
    const matches = (model) => words.every((word) => `${model.id} ${model.name}`.toLowerCase().includes(word));
    const actions = { act, showLog, showOptions };

    // What has not changed keeps its element, and with it the focus and a click that is under way.
    const before = drawn;
    drawn = new Map();
    const kept = (build, { message, fraction, install, ...facts }) => {
      const key = JSON.stringify([facts, install?.running]);
      const row = before.get(key) ?? build({ ...facts, install }, actions);
      row.querySelector("[role=status]").textContent = message ?? install?.message ?? "";
      if (fraction == null) row.querySelector("progress")?.removeAttribute("value");
      else row.querySelector("progress").value = fraction;
      drawn.set(key, row);
      return row;
    };
    const rank = (backend) => (backend.problem ? 2 : backend.installable ? 1 : 0);
    const rows = known.backends
      .toSorted((a, b) => rank(a) - rank(b))
      .flatMap(({ models, ...backend }) => {
        const found = models.filter(matches).sort((a, b) => (a.state === "idle") - (b.state === "idle"));
        if (search.value && !found.length) return [];
        const usable = !rank(backend);
        const shown = usable || search.value ? found.slice(0, MOST_ROWS) : [];
        const more = usable && found.length > MOST_ROWS && h("small", {}, `Search to see ${found.length - MOST_ROWS} more.`);
        const row = (model) => kept(modelRow, { ...model, usable, current: model.id === known.current });
        return [kept(backendHead, { ...backend, count: models.length }), ...shown.map(row), more].filter(Boolean);
      });
    if (!rows.length) rows.push(h("p", {}, "No listed model matches. Load takes a hub name, a URL or a path."));
    for (const stale of [...shelves.children].filter((row) => !rows.includes(row))) stale.remove();
    rows.forEach((row, index) => shelves.children[index] === row || shelves.insertBefore(row, shelves.children[index]));
  }

  subscribe("log", (id) => {
    publish("view", "models");
    showLog(id);
  });
}
