// Whether the scene answers the present points and settings, and how well it was solved.

import { html, same } from "./dom.js";

const PATIENCE = 500; // ms without an answer before the scene is called stale, so drags do not blink
const STALE =
  "Out of date: Python has not answered this change, so the faded results are for an earlier " +
  "state. They catch up when a busy kernel is free. After a restart, run this cell again.";
const FLOOR = -18; // the power of ten at which a residual's bar is empty

/** Watches the model, and not the kernel, so that no cause of silence can be missed. */
export class Staleness {
  banner = html("div", { class: "banner", role: "status" });
  isCurrent = true;

  constructor(model, root) {
    Object.assign(this, { model, root });
  }

  /** `isAnswer` says that this scene has just come, so Python is keeping up. */
  check(scene, isAnswer) {
    const entries = Object.entries(scene.state);
    this.isCurrent = entries.every(([name, value]) => isEqual(value, this.model.get(name)));
    if (this.isCurrent || isAnswer) this.stop();
    if (this.isCurrent) this.show(false);
    else this.timer ??= setTimeout(() => this.show(true), PATIENCE);
  }

  stop() {
    clearTimeout(this.timer);
    this.timer = null;
  }

  show(isStale) {
    this.root.classList.toggle("stale", isStale);
    this.banner.textContent = isStale ? STALE : "";
  }
}

/** A kernel's two keys may come in either order. */
function isEqual(first, second) {
  if (!first?.name) return same(first, second);
  return first.name === second.name && first.gamma === second.gamma;
}

export function residualBar([name, written]) {
  const value = Number(written);
  const size = html("meter", { min: FLOOR, max: 0, low: -8, optimum: FLOOR, "aria-label": name });
  size.value = Number.isNaN(value) ? 0 : Math.max(Math.log10(value), FLOOR);
  return [html("span", {}, name), size, html("span", {}, value === 0 ? "0" : written)];
}

export function verdictLine([name, verdict, reason]) {
  const badge = html("span", { class: `badge ${verdict}` }, verdict);
  return html("div", {}, html("strong", {}, name), badge, reason);
}
