// Zooms and pans the picture, by buttons, keys and mouse.

import { byId, onPointer } from "./elements.js";

const ZOOM_STEP = 1.25;
const PAN_STEP = 120;
const MARGIN = 24;
/** Below this scale the text cannot be read. */
const LEGIBLE = 0.6;
const COMFORTABLE = 0.9;

export class Camera {
  viewport = byId("viewport");
  /** The point of the picture that is at the centre. */
  x = 0;
  y = 0;
  scale = 1;

  /**
   * @param {(position: number[]) => void} onMove
   * @param {(event: PointerEvent) => void} onClick
   */
  constructor(onMove, onClick) {
    this.onMove = onMove;
    /** @type {[button: string, keys: string[], act: () => void][]} */
    const controls = [
      ["zoom-in", ["+", "="], () => this.zoom(ZOOM_STEP)],
      ["zoom-out", ["-"], () => this.zoom(1 / ZOOM_STEP)],
      ["fit", ["0"], () => this.move(this.fitting())],
      ["pan-left", ["ArrowLeft"], () => this.drag(PAN_STEP, 0)],
      ["pan-right", ["ArrowRight"], () => this.drag(-PAN_STEP, 0)],
      ["pan-up", ["ArrowUp"], () => this.drag(0, PAN_STEP)],
      ["pan-down", ["ArrowDown"], () => this.drag(0, -PAN_STEP)],
    ];
    for (const [button, , act] of controls) byId(button).addEventListener("click", act);
    addEventListener("keydown", (event) => {
      const isTyping = document.activeElement?.matches("select, #search, #width");
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey || byId("graph").hidden)
        return;
      controls.find(([, keys]) => keys.includes(event.key))?.[2]();
    });
    onPointer(this.viewport, (dx, dy) => this.drag(dx, dy), onClick);
    this.viewport.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(
        ZOOM_STEP ** -Math.max(-1, Math.min(1, event.deltaY / 100)),
        this.fromCentre(event),
      );
    });
    new ResizeObserver(() => this.set([this.x, this.y, this.scale])).observe(this.viewport);
  }

  get picture() {
    return /** @type {SVGSVGElement} */ (this.viewport.firstElementChild);
  }

  /**
   * Without a position, shows all of the picture, or else its primary op where that is too small.
   * @type {(picture: SVGElement, position: number[] | null) => void}
   */
  show(picture, position) {
    this.viewport.replaceChildren(picture);
    this.set(position ?? this.fitting());
    const primary = picture.querySelector(".primary > text")?.getBoundingClientRect();
    if (!position && primary && this.scale < LEGIBLE) {
      const { x, y } = this.fromCentre({ x: primary.x + primary.width / 2, y: primary.y });
      this.set([this.x + x / this.scale, this.y + y / this.scale, COMFORTABLE]);
    }
  }

  fitting() {
    const { width, height } = this.picture.viewBox.baseVal;
    const room = [
      (this.viewport.clientWidth - MARGIN) / width,
      (this.viewport.clientHeight - MARGIN) / height,
    ];
    return [width / 2, height / 2, Math.max(0.001, Math.min(1.25, ...room))];
  }

  /** @type {(onScreen: Point) => Point} */
  fromCentre({ x, y }) {
    const { left, top, width, height } = this.viewport.getBoundingClientRect();
    return { x: x - left - width / 2, y: y - top - height / 2 };
  }

  /** @type {(factor: number, fixed?: Point) => void} */
  zoom(factor, fixed = { x: 0, y: 0 }) {
    const scale = Math.max(0.001, Math.min(8, this.scale * factor));
    const shift = 1 / this.scale - 1 / scale;
    this.move([this.x + fixed.x * shift, this.y + fixed.y * shift, scale]);
  }

  /** @type {(dx: number, dy: number) => void} */
  drag(dx, dy) {
    this.move([this.x - dx / this.scale, this.y - dy / this.scale, this.scale]);
  }

  /** @param {number[]} position */
  move(position) {
    this.set(position);
    this.onMove([Math.round(this.x), Math.round(this.y), Number(this.scale.toPrecision(4))]);
  }

  /** @param {number[]} position */
  set([x, y, scale]) {
    Object.assign(this, { x, y, scale });
    const [left, top] = [
      this.viewport.clientWidth / 2 - x * scale,
      this.viewport.clientHeight / 2 - y * scale,
    ];
    this.picture?.style.setProperty("transform", `translate(${left}px, ${top}px) scale(${scale})`);
  }
}
