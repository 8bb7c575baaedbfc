// A rectangle of data coordinates with labelled axes.

import { same, svg } from "./dom.js";

// Room around the frame for the longest labels that axis.py writes, in the picture's units.
const MARGIN = { left: 62, right: 20, top: 8, bottom: 38 };
const EDGE = 0.005; // of an axis: how far inside the frame a dragged point stops

export class Panel {
  constructor(name, width, height) {
    Object.assign(this, { width, height });
    this.area = svg("svg", { class: "area", width, height });
    this.labels = svg("g", { class: "labels" });
    const { left, right, top, bottom } = MARGIN;
    const viewBox = [-left, -top, left + width + right, top + height + bottom].join(" ");
    const frame = svg("rect", { class: "frame", width, height });
    this.root = svg("svg", { class: name, viewBox }, this.area, frame, this.labels);
  }

  /** From data coordinates to the picture's. */
  place([x, y]) {
    const share = (value, { low, high }) => (value - low) / (high - low);
    return [share(x, this.axes[0]) * this.width, (1 - share(y, this.axes[1])) * this.height];
  }

  /** From the picture's coordinates to the data's, kept just inside the axes. */
  coordinates([x, y]) {
    return [x / this.width, 1 - y / this.height].map((share, k) => {
      const { low, high } = this.axes[k];
      return low + Math.min(Math.max(share, EDGE), 1 - EDGE) * (high - low);
    });
  }

  pointer(event) {
    const matrix = this.root.getScreenCTM().inverse();
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(matrix);
    return [x, y];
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

  show(layers) {
    const { width, height, axes } = this;
    this.area.replaceChildren(...layers);
    if (same(axes, this.labelled)) return; // text is slow to lay out
    this.labelled = axes;
    const [across, up] = axes;
    const label = (words, attributes) => svg("text", attributes, words);
    const upright = `translate(${12 - MARGIN.left},${height / 2})rotate(-90)`;
    this.labels.replaceChildren(
      ...across.ticks.map(([x, words]) => label(words, { x: this.place([x, 0])[0], y: height + 15 })),
      ...up.ticks.map(([y, words]) =>
        label(words, { class: "end", x: -5, y: this.place([0, y])[1] + 4 }),
      ),
      label(across.name, { x: width / 2, y: height + 33 }),
      label(up.name, { transform: upright }),
    );
  }
}
