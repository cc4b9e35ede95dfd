// The current backend's load options, as its manifest declares them.

import { canvas, h } from "./dom.js";

function control({ name, type, choices, value }) {
  const common = { name, id: `option-${name}`, "aria-describedby": `help-${name}` };
  if (choices.length) {
    const offered = value === null ? ["", ...choices] : choices;
    return h("select", common, ...offered.map((c) => h("option", { selected: c === String(value) }, c)));
  }
  if (type === "boolean") return h("input", { ...common, type: "checkbox", checked: value });
  return h("input", { ...common, type: "text", value, inputmode: type === "text" ? null : "decimal" });
}

const field = (option) =>
  h(
    "div",
    { class: `field ${option.type}` },
    h("label", { for: `option-${option.name}` }, option.label || option.name),
    h("small", { id: `help-${option.name}` }, option.help),
    control(option),
  );

export function mount({ element, props, watch, trigger }) {
  const form = canvas(element, { submit }, "form");
  let drawn;

  function submit(event) {
    event.preventDefault();
    const inputs = [...form.querySelectorAll("[name]")];
    const options = Object.fromEntries(inputs.map((i) => [i.name, i.type === "checkbox" ? i.checked : i.value]));
    trigger("apply", { model: props.value.model, options });
  }

  function draw() {
    // A load that ends must not wipe what is being typed.
    if (drawn === JSON.stringify(props.value)) return;
    drawn = JSON.stringify(props.value);
    const { name, fields = [] } = props.value ?? {};
    form.hidden = !fields.length;
    const heading = h("div", {}, h("h3", {}, "Load options"), h("small", {}, name));
    form.replaceChildren(heading, ...fields.map(field), h("button", {}, "Reload the model"));
  }

  watch("value", draw);
  draw();
}
