// Starts a panel's script. Gradio draws its controls as their code arrives, so a cached script could come first.

import { sleep } from "./dom.js";

const CONTROLS = ["#message textarea", "#fader input[type=range]", "#attach", "#send", "#stop", "#open-chats", "#open-settings"];

export async function mount(name, component) {
  const script = await import(`./${name}.js`);
  while (!CONTROLS.every((selector) => document.querySelector(selector))) await sleep(10);
  script.mount(component);
}
