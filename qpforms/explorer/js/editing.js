// Edits of the points with the pointer, and their history.

import { same } from "./dom.js";

// In the picture's units, which are about a pixel.
const REACH = 10; // how near a point the pointer must be to take it
const SLIP = 3; // how far the pointer may stray before a press becomes a drag

/** Earlier points, whether the pointer or Python changed them. A whole drag is one step. */
export class History {
  constructor(model, set) {
    Object.assign(this, { model, set });
    this.first = model.get("_setup").points;
    this.steps = [model.get("points")];
  }

  get canUndo() {
    return this.steps.length > 1;
  }

  get canReset() {
    return !same(this.model.get("points"), this.first);
  }

  record() {
    const points = this.model.get("points");
    if (!same(points, this.steps.at(-1))) this.steps.push(points);
  }

  undo() {
    if (!this.canUndo) return;
    this.steps.pop();
    this.set("points", this.steps.at(-1));
  }

  reset() {
    this.set("points", this.first);
  }
}

/** Lets the pointer work on a panel, in which `drawn()` are the points and any mirror images. */
export class Pointer {
  hovered = -1; // among the drawn rows
  grip = null; // the row that is pressed, and where it and the pointer then were

  constructor(panel, { points, setPoints, drawn, tool, onHover, onDrop }) {
    Object.assign(this, { panel, points, setPoints, drawn, tool, onHover, onDrop });
    panel.root.addEventListener("pointerdown", (event) => this.press(event));
    panel.root.addEventListener("pointermove", (event) => this.move(event));
    panel.root.addEventListener("pointerleave", () => this.hover(-1));
    panel.root.addEventListener("lostpointercapture", () => this.drop());
  }

  press(event) {
    if (event.button !== 0) return;
    this.panel.root.setPointerCapture(event.pointerId);
    const at = this.panel.pointer(event);
    const points = this.points();
    const tool = this.tool();
    if (tool === "plus" || tool === "minus") {
      this.grip = { row: points.length, sign: 1, from: at, pointerFrom: at };
      this.setPoints([...points, this.pointAt(at, 1, tool === "plus" ? 1 : -1)]);
      return;
    }
    const nearest = this.nearest(at);
    if (nearest < 0) return;
    const row = nearest % points.length;
    if (tool === "move") {
      const from = this.panel.place(this.drawn()[nearest]);
      this.grip = { row, sign: nearest === row ? 1 : -1, from, pointerFrom: at };
    } else if (tool === "relabel") {
      this.setPoints(points.with(row, points[row].with(-1, -points[row].at(-1))));
    } else {
      this.hovered = -1;
      this.setPoints(points.toSpliced(row, 1));
    }
  }

  move(event) {
    const at = this.panel.pointer(event);
    const points = this.points();
    const { grip } = this;
    if (!points[grip?.row]) return this.hover(this.nearest(at));
    const shift = at.map((value, k) => value - grip.pointerFrom[k]);
    grip.isDragged ||= Math.hypot(...shift) > SLIP;
    if (!grip.isDragged) return;
    const to = grip.from.map((value, k) => value + shift[k]);
    this.hovered = grip.sign > 0 ? grip.row : grip.row + points.length;
    this.setPoints(points.with(grip.row, this.pointAt(to, grip.sign, points[grip.row].at(-1))));
  }

  drop() {
    this.grip = null;
    this.onDrop();
  }

  hover(row) {
    if (row === this.hovered) return;
    this.hovered = row;
    this.onHover();
  }

  nearest([x, y]) {
    const distances = this.drawn().map((row) => {
      const [rowX, rowY] = this.panel.place(row);
      return Math.hypot(rowX - x, rowY - y);
    });
    return distances.indexOf(Math.min(REACH, ...distances));
  }

  /** The point that is drawn at a place or, with `sign` −1, whose mirror image is. */
  pointAt(place, sign, label) {
    const coordinates = this.panel.coordinates(place).slice(0, this.panel.columns);
    return [...coordinates.map((value) => sign * value), label];
  }
}
