// The explorer in the browser. It edits the model and draws the scene; Python does the mathematics.

import { settings, toolbar } from "./controls.js";
import { html } from "./dom.js";
import { History, Pointer } from "./editing.js";
import { Panel } from "./panel.js";
import { drawDuals, drawnRows, drawPlane, explainRow } from "./pictures.js";
import { residualBar, Staleness, verdictLine } from "./status.js";

const div = (name, ...children) => html("div", { class: name }, ...children);

/** JupyterLab would take the arrows, digits and Enter as its own shortcuts. It keeps the others. */
function keepPlainKeys(event) {
  const isShortcut = event.ctrlKey || event.metaKey || (event.shiftKey && event.key === "Enter");
  if (!isShortcut && event.key !== "Escape") event.stopPropagation();
}

function render({ model, el }) {
  let scene = JSON.parse(model.get("_scene"));
  const refusal = html("div", { class: "refusal", role: "alert" });
  const refuse = (reason) => (refusal.textContent = reason);
  const set = (name, value) => {
    if (name !== "_held") refuse("");
    model.set(name, value);
    model.save_changes();
  };

  const root = div("qpforms");
  root.addEventListener("keydown", keepPlainKeys);
  const staleness = new Staleness(model, root);
  const history = new History(model, set);
  const controls = settings(model, set, refuse);
  const tools = toolbar(model.get("_setup").labels, history);
  const columns = scene.axes.length;
  const plane = Object.assign(new Panel("plane", 480, columns === 2 ? 360 : 120), { columns });
  const duals = new Panel("duals", 250, 170);
  const [title, values, note, hint, residuals, verdicts] = [
    "title", "values", "note", "hint", "residuals", "verdicts",
  ].map((name) => div(name));

  const drawn = () => drawnRows(scene, model.get("points"));
  const pointer = new Pointer(plane, {
    points: () => model.get("points"),
    setPoints: (points) => set("points", points),
    drawn,
    tool: () => tools.tool,
    onHover: drawPanels,
    onDrop: recordPoints,
  });

  function recordPoints() {
    if (!pointer.grip) history.record();
    tools.show(scene);
  }

  function drawPanels() {
    // After a row is added or deleted, the scene's row numbers name other points.
    const isSameRows = scene.state.points.length === model.get("points").length;
    const explained = isSameRows ? pointer.hovered : -1;
    drawPlane(plane, scene, drawn(), pointer.hovered, isSameRows);
    drawDuals(duals, scene, explained);
    hint.textContent = explainRow(scene, explained);
  }

  function drawVerdicts() {
    verdicts.replaceChildren(...model.get("_verdicts").map(verdictLine));
  }

  function fadeVerdicts() {
    const isFresh = staleness.isCurrent && model.get("_judged") === scene.number;
    verdicts.classList.toggle("waiting", !isFresh);
  }

  function onEdit() {
    staleness.check(scene, false);
    controls.show(scene);
    fadeVerdicts();
  }

  function onScene() {
    scene = JSON.parse(model.get("_scene"));
    staleness.check(scene, true);
    controls.show(scene);
    tools.show(scene);
    fadeVerdicts();
    drawPanels();
    title.textContent = scene.title;
    values.replaceChildren(...(scene.values ?? []).map((words) => html("span", {}, words)));
    note.textContent = scene.note ?? "";
    residuals.replaceChildren(...Object.entries(scene.residuals ?? {}).flatMap(residualBar));
  }

  // Messages lie beside the plane or below it, so that it never moves under the pointer.
  const left = div("left", title, plane.root, hint, refusal);
  const right = div("right", staleness.banner, values, note, duals.root, residuals);
  root.append(controls.root, tools.root, div("panels", left, right), verdicts);
  el.append(root);

  // The verdicts wait while the pointer holds a point or a slider.
  const release = () => set("_held", false);
  for (const node of [plane.root, ...controls.sliders]) {
    const hold = (event) => {
      if (event.button !== 0) return;
      set("_held", true);
      for (const name of ["pointerup", "pointercancel"]) {
        window.addEventListener(name, release, { once: true });
      }
    };
    node.addEventListener("pointerdown", hold, { capture: true }); // before the edit that it starts
  }
  release(); // a page that was closed in the middle of a drag never let go

  model.on("change:_scene", onScene);
  model.on("change:_verdicts", drawVerdicts);
  model.on("change:_judged", fadeVerdicts);
  model.on("change:points", () => {
    recordPoints();
    drawPanels();
  });
  for (const name of Object.keys(scene.state)) model.on(`change:${name}`, onEdit);
  model.on("msg:custom", ({ refused }) => refuse(refused));
  onScene();
  drawVerdicts();
  return () => staleness.stop();
}

export default { render };
