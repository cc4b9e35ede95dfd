// The API view: the present mix as code to copy, and for the owner, the keys.

import { dialog } from "./dialog.js";
import { call, h } from "./dom.js";
import { confirmed, copyButton } from "./parts.js";

export function mount({ element, props, watch, trigger }) {
  const [examples, list, made] = [h("div"), h("ul", { "aria-label": "Keys" }), h("div", { role: "status" })];
  const { body, attempt } = dialog(element, "api", "API", () => {
    made.replaceChildren();
    trigger("select", { base: new URL(".", document.baseURI).href });
  });

  const name = h("input", { type: "text", "aria-label": "Name of the key", placeholder: "What it is for", required: true });
  const rights = h("select", { "aria-label": "Rights" }, h("option", { value: "" }, "A guest's rights"), h("option", { value: "owner" }, "The owner's rights"));
  const form = h("form", { class: "line", submit }, name, rights, h("button", { class: "button" }, "Make a key"));
  const keys = h("section", { hidden: true }, h("h3", {}, "Keys"), list, form, made);
  body.classList.add("sharing");
  body.append(examples, keys);

  function submit(event) {
    event.preventDefault();
    attempt(async () => {
      const key = await call("POST", "keys", { name: name.value, owner: Boolean(rights.value) });
      const line = h("div", { class: "line" }, h("code", {}, key), copyButton("Copy the key", () => key));
      made.replaceChildren(line, h("small", {}, "Copy it now: it can't be shown again."));
      form.reset();
      await listKeys();
    });
  }

  async function listKeys() {
    const revoke = (id) => attempt(() => call("DELETE", `keys/${id}`).then(listKeys));
    const row = ({ id, name, owner, created_at }) =>
      h(
        "li",
        { class: "line" },
        h("strong", {}, name),
        h("small", {}, `${owner ? "The owner's" : "A guest's"} rights · made ${new Date(created_at * 1000).toLocaleDateString("en", { dateStyle: "medium" })}`),
        confirmed("Revoke", "Revoke for good", () => revoke(id)),
      );
    list.replaceChildren(...(await call("GET", "keys")).map(row));
  }

  const example = ([language, code]) =>
    h(
      "section",
      {},
      h("div", { class: "line" }, h("h3", {}, language), copyButton(`Copy the ${language} example`, () => code)),
      h("pre", { tabindex: 0, "aria-label": language }, code),
    );

  watch("value", () => {
    const { problem, examples: given = {}, needs_key, owner } = props.value ?? {};
    const key = !needs_key ? "On this machine it needs no key." : `Put ${owner ? "a key" : "a key from the owner"} in CROSSFADE_KEY.`;
    const intro = h("p", {}, problem ?? `The mix and the settings as they stand now, for any OpenAI client. ${key}`);
    examples.replaceChildren(h("section", {}, intro), ...Object.entries(given).map(example));
    keys.hidden = !owner;
    if (owner) attempt(listKeys);
  });
}
