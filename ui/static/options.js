// The current model's load options, in the settings drawer.

import { canvas, h } from "./dom.js";
import { chosenOptions, optionFields } from "./option_form.js";

export function mount({ element, props, watch, trigger }) {
  const form = canvas(element, { submit }, "form");
  let drawn;

  function submit(event) {
    event.preventDefault();
    trigger("apply", { model: props.value.model, options: chosenOptions(form) });
  }

  function draw() {
    // A load that ends must not wipe what is being typed.
    if (drawn === JSON.stringify(props.value)) return;
    drawn = JSON.stringify(props.value);
    const { name, fields = [] } = props.value ?? {};
    form.hidden = !fields.length;
    const heading = h("div", {}, h("h3", {}, "Load options"), h("small", {}, name));
    form.replaceChildren(heading, ...optionFields(fields, "option"), h("button", {}, "Reload the model"));
  }

  watch("value", draw);
  draw();
}
