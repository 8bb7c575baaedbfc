// The menus, sliders and buttons. Each shows only while it bears on the chosen program.

import { html, same, short } from "./dom.js";

const SLIDER_DIGITS = 3;
const TYPED_DIGITS = 12;

function select(name, onChange) {
  const input = html("select", { "aria-label": name });
  input.addEventListener("change", () => onChange(input.value));
  return {
    root: html("label", {}, name, input),
    show(options, value) {
      if (input.length !== options.length) {
        input.replaceChildren(...options.map(([key, words]) => new Option(words, key)));
      }
      input.value = value;
    },
  };
}

/** A slider, and a box in which to type an exact value. */
function quantity(name, symbol, { isLogarithmic }, onInput, onRefusal) {
  const slider = html("input", { type: "range", "aria-label": name, step: 0.01 });
  const box = html("input", { type: "text", "aria-label": `exact ${name}`, spellcheck: false });
  const root = html("label", {}, symbol, slider, box);
  let shown;
  let shownEnds;

  slider.addEventListener("input", () => {
    const value = isLogarithmic ? 10 ** slider.valueAsNumber : slider.valueAsNumber;
    onInput(Number(value.toPrecision(SLIDER_DIGITS)));
  });
  box.addEventListener("change", () => {
    const typed = box.value.trim();
    box.value = short(shown, TYPED_DIGITS);
    if (typed && Number.isFinite(Number(typed))) onInput(Number(typed));
    else onRefusal(`${symbol} must be a number, such as 0.25 or 1e-3, not "${typed}".`);
  });

  /** The ends widen to hold any value that is typed, or set in Python. */
  function show(value, ends) {
    root.hidden = !Number.isFinite(value);
    if (root.hidden) return;
    if (!same(ends, shownEnds)) [slider.min, slider.max] = ends;
    const position = isLogarithmic ? Math.log10(value) : value;
    if (isLogarithmic && Number.isFinite(position)) {
      slider.min = Math.min(slider.min, Math.floor(position));
      slider.max = Math.max(slider.max, Math.ceil(position));
    }
    slider.value = Math.max(position, slider.min); // 0 has no logarithm
    if (value !== shown) box.value = short(value, TYPED_DIGITS); // or it would undo typing
    shown = value;
    shownEnds = ends;
  }
  return { root, slider, show };
}

export function settings(model, set, onRefusal) {
  const { programs } = model.get("_setup");
  let kernels;
  const setKernel = (name) => set("kernel", kernels.find((each) => each.name === name));
  const setGamma = (gamma) => set("kernel", { ...model.get("kernel"), gamma });

  const program = select("program", (name) => set("program", name));
  const kernel = select("kernel", setKernel);
  const parameter = (name, symbol, scale) =>
    quantity(name, symbol, scale, (value) => set(name, value), onRefusal);
  const C = parameter("C", "C", { isLogarithmic: true });
  const nu = parameter("nu", "ν", { isLogarithmic: false });
  const epsilon = parameter("epsilon", "ε", { isLogarithmic: true });
  const gamma = quantity("gamma", "γ", { isLogarithmic: true }, setGamma, onRefusal);
  const bar = (...parts) => html("div", { class: "bar" }, ...parts.map((part) => part.root));
  return {
    root: html("div", {}, bar(program, kernel), bar(C, nu, epsilon, gamma)),
    sliders: [C.slider, nu.slider, epsilon.slider, gamma.slider],
    show(scene) {
      kernels = scene.kernels;
      const { parameters } = programs[model.get("program")];
      const used = (name) => (parameters.includes(name) ? model.get(name) : null);
      const titles = Object.entries(programs).map(([name, { title }]) => [name, title]);
      program.show(titles, model.get("program"));
      kernel.show(kernels.map(({ name }) => [name, name]), model.get("kernel").name);
      C.show(used("C"), scene.decades.C);
      nu.show(used("nu"), [0, 1]);
      epsilon.show(used("epsilon"), scene.decades.epsilon);
      gamma.show(model.get("kernel").gamma, scene.decades.gamma);
    },
  };
}

/** What a click in the plane does, and the way back from it. */
export function toolbar([minus, plus], history) {
  const names = { move: "move", plus: "", minus: `add ○ (${minus})`, relabel: "relabel" };
  const tools = {};
  for (const [tool, words] of Object.entries({ ...names, delete: "delete" })) {
    tools[tool] = html("button", { "data-tool": tool }, words);
    tools[tool].addEventListener("click", () => choose(tool));
  }
  const undo = html("button", { class: "undo", title: "Undo the last edit of the points" }, "undo");
  const reset = html("button", { title: "Go back to the first points" }, "reset");
  undo.addEventListener("click", () => history.undo());
  reset.addEventListener("click", () => history.reset());

  const bar = {
    root: html("div", { class: "bar" }, "A click will", ...Object.values(tools), undo, reset),
    show({ labelled }) {
      tools.plus.textContent = labelled ? `add × (${plus})` : "add ×";
      tools.minus.hidden = !labelled;
      tools.relabel.hidden = !labelled;
      if (tools[bar.tool].hidden) choose("move");
      undo.disabled = !history.canUndo;
      reset.disabled = !history.canReset;
    },
  };
  function choose(chosen) {
    bar.tool = chosen;
    for (const [tool, button] of Object.entries(tools)) {
      button.setAttribute("aria-pressed", tool === chosen);
    }
  }
  choose("move");
  return bar;
}
