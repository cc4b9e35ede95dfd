// Passes persona A's greeting from Python to the transcript.

import { publish } from "./dom.js";

export function mount({ props, watch }) {
  const pass = () => publish("greeting", props.value?.view ?? null);
  watch("value", pass);
  pass();
}
