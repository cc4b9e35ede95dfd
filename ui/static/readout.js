// Says in plain words what the slider's position does.

import { canvas, getJson, h, subscribe } from "./dom.js";

const percent = (share) => `${Math.round(share * 100)}%`;

function describe({ a, b, promptA, promptB, scale }, guidance, scales) {
  const named = (name, prompt, letter) => (!prompt ? "no persona" : name === "No persona" ? `prompt ${letter}` : name);
  [a, b] = [named(a, promptA, "A"), named(b, promptB, "B")];
  if (a === b) [a, b] = [`${a} (A)`, `${b} (B)`];
  const pushed = (toward, away, by) => {
    const words = `More ${toward} than ${toward} itself: pushed away from ${away}.`;
    return by > 2 ? `${words} May stray from the question.` : words;
  };

  if (!guidance) return `Plain chat as ${a}. This backend gives text only, so it can't mix personas.`;
  if (!Number.isFinite(scale)) return "The scale must be a number from −1 to 4.";
  if (scales && (scale < scales[0] || scale > scales[1])) return `The owner keeps guidance between ${scales.join(" and ")}.`;
  if (promptA === promptB) return "Both prompts are the same, so the slider has no effect.";
  if (scale === 1) return `Plain chat as ${a}. Persona B has no effect at 1.`;
  if (scale === 0) return `Plain chat as ${b}. Persona A has no effect at 0.`;
  if (scale > 1) return pushed(a, b, scale - 1);
  if (scale < 0) return pushed(b, a, -scale);
  return `A blend: ${percent(scale)} ${a}, ${percent(1 - scale)} ${b}.`;
}

export function mount({ element, props, watch }) {
  const line = h("p", { id: "guidance-words" });
  const prompt = h("pre");
  const empty = h("div", { class: "empty-prompt", hidden: true }, "With an empty prompt, the model reads:", prompt);
  const toggle = h("button", { class: "quiet", id: "toggle-prompts", "aria-expanded": "false", click }, "Prompts");
  canvas(element).append(h("div", { class: "line" }, line, toggle), empty);

  let guidance = true;
  let scales = null;

  function click() {
    toggle.setAttribute("aria-expanded", document.body.classList.toggle("prompts-open"));
  }

  function draw() {
    const mix = props.value;
    if (!mix) return;
    line.textContent = describe(mix, guidance, scales);
    empty.hidden = !prompt.textContent || Boolean(mix.promptA && mix.promptB);
    const slider = document.querySelector("#fader input[type=range]");
    slider.setAttribute("aria-label", "Guidance");
    slider.setAttribute("aria-describedby", line.id);
  }

  subscribe("model", async (status) => {
    if (status.state === "ready") guidance = status.guidance;
    scales = status.scales;
    prompt.textContent = (await getJson("empty-prompt"))?.[0] ?? "";
    draw();
  });
  watch("value", draw);
  draw();
}
