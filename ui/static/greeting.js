// Passes persona A's greeting from Python to the transcript.

import { publish, subscribe } from "./dom.js";

export function mount({ props, watch, trigger }) {
  const pass = () => publish("greeting", props.value?.view ?? null);
  watch("value", pass);
  pass();
  // The persona may have been edited in the view that closed.
  subscribe("view", (view) => view || trigger("select"));
}
