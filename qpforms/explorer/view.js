// The explorer in the browser. It edits the model and draws the scene; Python does the mathematics.
// Users' text reaches the page only as text nodes.

const SVG = "http://www.w3.org/2000/svg";
const REACH = 10; // how near a point, in the picture's units, the pointer must be to take it

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS(SVG, tag), attributes, children);
const short = (value, digits = 3) => String(Number(value.toPrecision(digits))).replace("-", "−");

/** A rectangle of data coordinates with labelled axes. */
class Panel {
  constructor(name, width, height) {
    Object.assign(this, { width, height });
    this.area = svg("svg", { class: "area", width, height });
    this.labels = svg("g");
    const viewBox = `-52 -4 ${width + 60} ${height + 42}`;
    const frame = svg("rect", { class: "frame", width, height });
    this.root = svg("svg", { class: name, viewBox }, this.area, frame, this.labels);
  }

  place([x, y]) {
    const share = (value, { low, high }) => (value - low) / (high - low);
    return [share(x, this.axes[0]) * this.width, (1 - share(y, this.axes[1])) * this.height];
  }

  pointer(event) {
    const matrix = this.root.getScreenCTM().inverse();
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(matrix);
    return [x, y];
  }

  /** The data coordinates under the pointer, kept just inside the axes. */
  coordinates(event) {
    const [x, y] = this.pointer(event);
    return [x / this.width, 1 - y / this.height].map((share, k) => {
      const { low, high } = this.axes[k];
      return low + Math.min(Math.max(share, 0.005), 0.995) * (high - low);
    });
  }

  lines(name, curves) {
    const d = (curves ?? []).map((curve) => `M${curve.map((at) => this.place(at)).join("L")}`);
    return svg("path", { class: name, d: d.join("") });
  }

  circles(name, points, r) {
    const arcs = `m${-r},0a${r},${r} 0 1 0 ${2 * r},0a${r},${r} 0 1 0 ${-2 * r},0`;
    return svg("path", { class: name, d: points.map((at) => `M${this.place(at)}${arcs}`).join("") });
  }

  /** Rows [x, y, label] in the lecture's marks. */
  marks(rows, r) {
    const strokes = `m${-r},${-r}l${2 * r},${2 * r}m0,${-2 * r}l${-2 * r},${2 * r}`;
    const crosses = rows.filter((row) => row[2] > 0).map((at) => `M${this.place(at)}${strokes}`);
    const negatives = rows.filter((row) => row[2] < 0);
    return [this.circles("minus", negatives, r), svg("path", { class: "plus", d: crosses.join("") })];
  }

  show([xName, yName], layers) {
    const { width, height, axes } = this;
    this.area.replaceChildren(...layers);
    const wanted = JSON.stringify([axes, xName]);
    if (wanted === this.labelled) return; // text is slow to lay out
    this.labelled = wanted;
    const label = (words, attributes) => svg("text", attributes, words);
    this.labels.replaceChildren(
      ...axes[0].ticks.map((x) => label(short(x, 12), { x: this.place([x, 0])[0], y: height + 15 })),
      ...axes[1].ticks.map((y) =>
        label(short(y, 12), { class: "end", x: -5, y: this.place([0, y])[1] + 4 }),
      ),
      label(xName, { x: width / 2, y: height + 33 }),
      label(yName ?? "", { transform: `translate(-41,${height / 2})rotate(-90)` }),
    );
  }
}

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

/** Over [0, 1], or logarithmic over some decades, which widen to hold any value set in Python. */
function slider(name, symbol, decades, onInput) {
  const [min, max] = decades ?? [0, 1];
  const input = html("input", { type: "range", "aria-label": name, min, max, step: 0.01 });
  const output = html("output");
  const root = html("label", {}, symbol, input, output);
  input.addEventListener("input", () => {
    onInput(Number((decades ? 10 ** input.valueAsNumber : input.valueAsNumber).toPrecision(3)));
  });
  return {
    root,
    show(value) {
      root.hidden = !Number.isFinite(value);
      if (root.hidden) return;
      const position = decades ? Math.log10(value) : value;
      input.min = Math.min(input.min, Math.floor(position));
      input.max = Math.max(input.max, Math.ceil(position));
      input.value = position;
      output.textContent = short(value);
    },
  };
}

function controls(model, set) {
  const { programs, decades } = model.get("_setup");
  const program = select("program", (name) => set("program", name));
  const kernel = select("kernel", (name) => set("kernel", { name }));
  const C = slider("C", "C", decades.C, (value) => set("C", value));
  const nu = slider("nu", "ν", null, (value) => set("nu", value));
  const gamma = slider("gamma", "γ", decades.gamma, (value) =>
    set("kernel", { ...model.get("kernel"), gamma: value }),
  );
  const kernels = new Set(["linear", "RBF", "polynomial"]);
  const bar = (...parts) => html("div", { class: "bar" }, ...parts.map((part) => part.root));
  return {
    root: html("div", {}, bar(program, kernel), bar(C, nu, gamma)),
    show() {
      const chosen = model.get("kernel");
      program.show(Object.entries(programs), model.get("program"));
      kernel.show([...kernels.add(chosen.name)].map((name) => [name, name]), chosen.name);
      C.show(model.get("C"));
      nu.show(model.get("nu"));
      gamma.show(chosen.gamma);
    },
  };
}

function toolbar([minus, plus]) {
  const tools = { move: "move", plus: `add × (${plus})`, minus: `add ○ (${minus})` };
  const bar = { root: html("div", { class: "bar" }, "A click will"), tool: "move" };
  for (const [tool, words] of Object.entries({ ...tools, relabel: "relabel", delete: "delete" })) {
    const button = html("button", { "data-tool": tool, "aria-pressed": tool === bar.tool }, words);
    button.addEventListener("click", () => {
      bar.tool = tool;
      for (const each of bar.root.children) each.setAttribute("aria-pressed", each === button);
    });
    bar.root.append(button);
  }
  return bar;
}

function drawPlane(panel, scene, rows, names, hovered) {
  panel.axes = [scene.axes[0], scene.axes[1] ?? { low: -1, high: 1, ticks: [] }];
  const all = scene.mirrored ? [...rows, ...rows.map((row) => row.map((value) => -value))] : rows;
  const among = (indices) => (indices ?? []).map((i) => all[i]).filter(Boolean);
  const r = all.length > 100 ? 3 : 4;
  const [x, y] = panel.place([0, 0]);
  panel.show(names, [
    panel.lines("region", scene.region),
    svg("path", { class: "origin", d: `M${x},0V${panel.height}M0,${y}H${panel.width}` }),
    panel.circles("support", among(scene.support), 2 * r),
    panel.lines("slack", scene.slacks),
    panel.lines("margin", scene.margins),
    panel.lines("boundary", scene.boundary),
    panel.circles("common", scene.common ?? [], r),
    ...panel.marks(all, r),
    panel.circles("ring", among(scene.ringed), 2 * r),
    panel.circles("hover", among([hovered]), 3 * r),
  ]);
}

function drawDuals(panel, duals, hovered) {
  panel.root.style.display = duals ? "" : "none";
  if (!duals) return;
  const { axes, rows, level, top, capped } = duals;
  panel.axes = axes;
  panel.show([level ? "margin y · score" : "score", "α"], [
    panel.lines("case capped", capped ? [[[axes[0].low, top], [level, top]]] : []),
    panel.lines("case free", [[[level, top], [level, 0]]]),
    panel.lines("case outside", [[[level, 0], [axes[0].high, 0]]]),
    ...panel.marks(rows, 3),
    panel.circles("hover", rows[hovered] ? [rows[hovered]] : [], 9),
  ]);
}

function explainRow(scene, i) {
  const row = scene.duals?.rows[i];
  if (!row) return "Yellow: support vector. Ring: on the margin. Point at a row to see why.";
  const { level } = scene.duals;
  let reason = "is outside the margin, so α = 0";
  if (scene.ringed.includes(i)) reason = `is on the margin, so α = ${short(row[1])} is free`;
  else if (row[0] < level) {
    reason = `is short of the margin by ξ = ${short(level - row[0])}, so α = ${short(row[1])}, its cap`;
  }
  return `Row ${i} ${reason}.`;
}

function residualBar([name, written]) {
  const value = Number(written);
  const size = html("meter", { min: -18, max: 0, low: -8, optimum: -18, "aria-label": name });
  size.value = Number.isNaN(value) ? 0 : Math.log10(Math.max(value, 1e-18));
  return [html("span", {}, name), size, html("span", {}, value === 0 ? "0" : written)];
}

function verdictLine([name, verdict, reason]) {
  const badge = html("span", { class: `badge ${verdict}` }, verdict);
  return html("div", {}, html("strong", {}, name), badge, reason);
}

function render({ model, el }) {
  const { axes: names, labels } = model.get("_setup");
  const set = (name, value) => {
    model.set(name, value);
    model.save_changes();
  };
  const settings = controls(model, set);
  const tools = toolbar(labels);
  const plane = new Panel("plane", 480, names.length === 2 ? 360 : 120);
  const duals = new Panel("duals", 250, 170);
  const [title, values, note, hint, residuals, verdicts] = [
    "title", "values", "note", "hint", "residuals", "verdicts",
  ].map((name) => html("div", { class: name }));
  let scene;
  let hovered = -1;
  let dragged = -1;

  const rows = () =>
    model.get("points").map((point) => [
      point[0],
      names.length === 2 ? point[1] : 0,
      scene.labelled ? point.at(-1) : 1,
    ]);

  const drawPoints = () => drawPlane(plane, scene, rows(), names, hovered);

  function drawPanels() {
    drawPoints();
    drawDuals(duals, scene.duals, hovered);
    hint.textContent = explainRow(scene, hovered);
  }

  function draw() {
    scene = JSON.parse(model.get("_scene"));
    drawPanels();
    title.textContent = scene.title;
    values.textContent = scene.values ?? "";
    note.textContent = scene.note ?? "";
    residuals.replaceChildren(...Object.entries(scene.residuals ?? {}).flatMap(residualBar));
  }

  const drawVerdicts = () => verdicts.replaceChildren(...model.get("_verdicts").map(verdictLine));

  function nearest(event) {
    const [x, y] = plane.pointer(event);
    const distances = rows().map((row) => {
      const [rowX, rowY] = plane.place(row);
      return Math.hypot(rowX - x, rowY - y);
    });
    return distances.indexOf(Math.min(REACH, ...distances));
  }

  const pointAt = (event, label) => [...plane.coordinates(event).slice(0, names.length), label];

  plane.root.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    const [points, i, { tool }] = [model.get("points"), nearest(event), tools];
    if (tool === "plus" || tool === "minus") {
      dragged = points.length;
      set("points", [...points, pointAt(event, tool === "plus" ? 1 : -1)]);
    } else if (tool === "move") {
      dragged = i;
    } else if (i >= 0 && tool === "relabel") {
      set("points", points.with(i, points[i].with(-1, -points[i].at(-1))));
    } else if (i >= 0) {
      hovered = -1;
      set("points", points.toSpliced(i, 1));
    }
    plane.root.setPointerCapture(event.pointerId);
  });
  plane.root.addEventListener("pointermove", (event) => {
    const [points, before] = [model.get("points"), hovered];
    hovered = points[dragged] ? dragged : nearest(event);
    if (points[dragged]) set("points", points.with(dragged, pointAt(event, points[dragged].at(-1))));
    else if (hovered !== before) drawPanels();
  });
  plane.root.addEventListener("lostpointercapture", () => (dragged = -1));

  const left = html("div", {}, title, plane.root, hint);
  const right = html("div", {}, values, note, duals.root, residuals);
  const heading = html("div", { class: "hint" }, "The propositions on these points, without labels");
  const panels = html("div", { class: "panels" }, left, right);
  el.append(html("div", { class: "qpforms" }, settings.root, tools.root, panels, heading, verdicts));

  // The verdicts wait, faded, while the pointer holds a point or a slider.
  const release = () => set("_held", false);
  for (const node of [plane.root, ...el.querySelectorAll("input")]) {
    node.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      set("_held", true);
      for (const name of ["pointerup", "pointercancel"]) {
        window.addEventListener(name, release, { once: true });
      }
    });
  }
  model.on("change:_held", () => verdicts.classList.toggle("waiting", model.get("_held")));

  model.on("change:_scene", draw);
  model.on("change:_verdicts", drawVerdicts);
  model.on("change:points", drawPoints);
  for (const name of ["program", "C", "nu", "kernel"]) model.on(`change:${name}`, settings.show);
  settings.show();
  draw();
  drawVerdicts();
}

export default { render };
