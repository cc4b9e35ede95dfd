// The rows of the Models view. Each has a `status` element, which models.js keeps current.

import { h } from "./dom.js";

export const gigabytes = (size) => (size < 1 ? `${Math.ceil(size * 1000)} MB` : `${size.toFixed(1)} GB`);

const FITS = { yes: "Fits in memory", alone: "Fits if memory is freed", no: "Too large for this memory" };

const button = (label, click, kind = "quiet") => h("button", { class: kind, click }, label);

function row(attributes, about, buttons, working, failed) {
  const status = h("p", { role: "status", class: failed ? "failure" : null });
  const bar = working && h("progress", { "aria-label": "Progress" });
  return h("div", { role: "group", ...attributes }, about, h("div", { class: "actions" }, ...buttons), status, bar);
}

export function backendHead({ id, name, description, problem, installable, install, count }, { act, showLog }) {
  const unusable = problem ?? (installable && `Not installed.${count ? ` It lists ${count} models.` : ""}`);
  const about = h("div", {}, h("h3", {}, name), h("small", {}, description), unusable && h("p", {}, unusable));
  const buttons = [
    install && button("Log", () => showLog(id)),
    install?.running && button("Cancel", () => act("cancel", id), "button"),
    installable && !install?.running && button("Install", () => act("install", id), "button"),
  ];
  return row({ class: "backend", "aria-label": name }, about, buttons, install?.running, install?.running === false);
}

export function modelRow(model, { act, showLog, showOptions }) {
  const { id, name, description, size_gb, on_disk, fits, state, usable, current } = model;
  const loaded = state === "ready";
  const place = { ready: "Loaded", loading: "Loading", failed: "Failed" }[state] ?? (on_disk && "On disk");
  const facts = [size_gb && gigabytes(size_gb), place, !loaded && FITS[fits]].filter(Boolean);
  const about = h(
    "div",
    {},
    h("strong", { title: id }, name),
    current && h("span", { class: "badge" }, "In use"),
    description && h("small", {}, description),
    h("small", { class: !loaded && fits === "no" ? "failure" : null }, facts.join(" · ")),
  );
  const load = loaded ? "Use" : size_gb && !on_disk ? "Download" : "Load";
  const buttons = [
    state !== "idle" && button("Log", () => showLog(id)),
    button("Options", () => showOptions(id)),
    loaded && button("Reload", () => act("reload", id)),
    loaded && button("Unload", () => act("unload", id)),
    state === "loading" && button("Cancel", () => act("unload", id), "button"),
    state !== "loading" && !(loaded && current) && button(load, () => act("load", id), "button"),
  ];
  return row({ class: "model", "aria-label": id }, about, usable ? buttons : [], state === "loading", state === "failed");
}
