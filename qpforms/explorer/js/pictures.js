// Draws a scene from scene.py: the plane, the picture of α, and the words about one row.

import { short, svg } from "./dom.js";

const STRIP = { low: -1, high: 1, name: "", ticks: [] }; // the second axis of one column
const CROWD = 100; // more rows than this get smaller marks

/** The points as they are drawn, [x, y, label], and then any mirror images. */
export function drawnRows(scene, points) {
  const rows = points.map((point) => {
    const label = scene.labelled ? point.at(-1) : 1;
    return [point[0], scene.axes.length === 2 ? point[1] : label * scene.lane, label];
  });
  return scene.mirrored ? [...rows, ...rows.map((row) => row.map((value) => -value))] : rows;
}

/** `hovered` counts among the drawn rows. Without `marksRows`, the scene's rows are not these. */
export function drawPlane(panel, scene, rows, hovered, marksRows) {
  panel.axes = [scene.axes[0], scene.axes[1] ?? STRIP];
  const at = (indices) => indices.map((i) => rows[i]).filter(Boolean);
  const marked = (indices) => (marksRows ? at(indices ?? []) : []);
  const ringed = marked(scene.ringed);
  const r = rows.length > CROWD ? 3 : 4;
  const [x, y] = panel.place([0, 0]);
  panel.show([
    panel.lines("region solved", scene.region),
    svg("path", { class: "origin", d: `M${x},0V${panel.height}M0,${y}H${panel.width}` }),
    panel.circles("support solved", marked(scene.support), 2 * r),
    panel.circles(`ring solved ${ringed.length > CROWD ? "crowd" : ""}`, ringed, 2 * r),
    panel.lines("slack solved", scene.slacks),
    panel.lines("margin solved", scene.margins),
    panel.lines("boundary solved", scene.boundary),
    panel.circles("starred solved", scene.starred ?? [], r),
    ...panel.marks(rows, r),
    panel.circles("hover", at([hovered]), 3 * r),
  ]);
}

export function drawDuals(panel, scene, hovered) {
  panel.root.style.display = scene.duals ? "" : "none";
  if (!scene.duals) return;
  const { axes, rows, cases } = scene.duals;
  panel.axes = axes;
  panel.show([
    ...cases.map(({ name, steps }) => panel.lines(`case ${name}`, steps)),
    ...panel.marks(rows, 3),
    panel.circles("hover", rowsBehind(scene, hovered).map((i) => rows[i]), 9),
  ]);
}

/** The rows to explain for a drawn one. A paired row's weight may be on its mirror image. */
function rowsBehind(scene, i) {
  const { rows } = scene.duals;
  if (!rows[i]) return [];
  if (!scene.paired) return [i];
  const twin = (i + rows.length / 2) % rows.length;
  const weighted = [i, twin].filter((row) => rows[row][1] > 0);
  return weighted.length ? weighted : [i];
}

export function explainRow(scene, hovered) {
  if (!scene.duals) return "";
  const sentences = rowsBehind(scene, hovered).map(
    (i) => `${rowName(scene, i)} ${rowReason(scene, i)}.`,
  );
  const key = `Yellow: support vector. Ring: ${scene.edge}. Point at a row to see why.`;
  return sentences.join(" ") || key;
}

function rowName(scene, i) {
  const count = scene.state.points.length;
  if (i < count) return `Row ${i}`;
  return `Row ${i - count}'s mirror image${scene.mirrored ? "" : ", which is not drawn,"}`;
}

function rowReason({ duals }, i) {
  const { name, place } = duals.cases.find(({ members }) => members.includes(i));
  const alpha = Math.abs(duals.rows[i][1]); // a regression's is drawn with the sign of its side
  switch (name) {
    case "capped":
      return `is ${place} with ξ = ${short(duals.slacks[i])}, so α = ${short(alpha)}, its cap`;
    case "free":
      if (alpha > 0) return `is ${place}, so α = ${short(alpha)} is free`;
      return `is ${place}, but this optimum does without it: α = 0`;
    default:
      return `is ${place}, so α = 0`;
  }
}
