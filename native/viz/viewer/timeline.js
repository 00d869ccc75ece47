// Draws each run as a bar, with its ops under it. The wheel zooms, and dragging pans.

import { data } from "./catalog.js";
import { byId, onPointer } from "./elements.js";
import { duration, heatColours } from "./figures.js";

const AXIS_HEIGHT = 26;
const BAR_HEIGHT = 26;
const LANE_HEIGHT = 2 * BAR_HEIGHT + 10;
const TICK_GAP = 130;

export class Timeline {
  canvas = /** @type {HTMLCanvasElement} */ (document.querySelector("#bars"));
  across = 1;

  /**
   * @param {Bar[]} bars
   * @param {(module: number, op: string | undefined) => void} onClick
   */
  constructor(bars, onClick) {
    this.bars = bars;
    this.first = bars.reduce((first, bar) => Math.min(first, bar[3]), Infinity);
    this.whole = bars.reduce((last, bar) => Math.max(last, bar[3] + bar[4] - this.first), 0.001);
    this.longest = bars.reduce((most, bar) => (bar[2] === null ? most : Math.max(most, bar[4])), 0);
    this.lanes = bars.reduce((count, bar) => Math.max(count, bar[0] + 1), 1);
    this.start = this.first;
    this.span = this.whole;
    this.canvas.style.minHeight = `${AXIS_HEIGHT + this.lanes * LANE_HEIGHT}px`;

    /** @param {MouseEvent} event */
    const click = (event) => {
      const found = this.at(event);
      if (found) onClick(found.module, found.op);
    };
    onPointer(
      this.canvas,
      (dx) => this.look(this.start - dx * this.timePerPixel, this.span),
      click,
    );
    this.canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const span = Math.max(0.1, Math.min(this.whole, this.span * 1.003 ** event.deltaY));
      this.look(this.start + ((this.span - span) * event.offsetX) / this.across, span);
    });
    addEventListener("resize", () => this.draw());
  }

  get timePerPixel() {
    return this.span / this.across;
  }

  /** @type {(start: number, span: number) => void} */
  look(start, span) {
    this.start = Math.max(this.first, Math.min(start, this.first + this.whole - span));
    this.span = span;
    this.draw();
  }

  /** @type {(bar: Bar) => Frame} */
  frameOf([lane, , op, start, length]) {
    const y = AXIS_HEIGHT + lane * LANE_HEIGHT + (op === null ? 0 : BAR_HEIGHT);
    const [x, width] = [(start - this.start) / this.timePerPixel, length / this.timePerPixel];
    return { x, y, width: Math.max(1, width), height: BAR_HEIGHT - 1 };
  }

  /** @type {(event: MouseEvent) => { module: number, op: string | undefined } | undefined} */
  at({ offsetX, offsetY }) {
    const bar = this.bars.find((bar) => {
      const { x, y, width, height } = this.frameOf(bar);
      return x <= offsetX && offsetX < x + width && y <= offsetY && offsetY < y + height;
    });
    return bar && { module: bar[1], op: data.modules[bar[1]].report?.ops[bar[2] ?? -1]?.name };
  }

  draw() {
    const { canvas } = this;
    const pen = canvas.getContext("2d");
    if (!pen || byId("timeline").hidden) return;
    const [across, down] = [canvas.clientWidth, canvas.clientHeight];
    this.across = across;
    [canvas.width, canvas.height] = [across * devicePixelRatio, down * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";

    const step = 10 ** Math.ceil(Math.log10(TICK_GAP * this.timePerPixel));
    const gap =
      [step / 5, step / 2, step].find((gap) => gap >= TICK_GAP * this.timePerPixel) ?? step;
    for (let offset = 0; offset < this.span; offset += gap) {
      const x = offset / this.timePerPixel;
      pen.fillStyle = "#e4e8ec";
      pen.fillRect(x, 0, 1, down);
      pen.fillStyle = "#57606a";
      pen.fillText(
        offset === 0 ? duration(this.start - this.first) : `+${duration(offset)}`,
        x + 4,
        16,
      );
    }
    for (const bar of this.bars) this.drawBar(pen, bar);
  }

  /** @type {(pen: CanvasRenderingContext2D, bar: Bar) => void} */
  drawBar(pen, bar) {
    const { x, y, width, height } = this.frameOf(bar);
    const [left, right] = [Math.max(0, x), Math.min(this.across, x + width)];
    if (left >= right) return;
    const module = data.modules[bar[1]];
    const op = module.report?.ops[bar[2] ?? -1];
    const { fill, text } = op
      ? heatColours(0.05 + (0.95 * bar[4]) / this.longest)
      : { fill: "#1565c0", text: "#fff" };
    pen.fillStyle = fill;
    pen.fillRect(left, y, right - left - (width > 3 ? 1 : 0), height);
    const room = Math.floor((right - left - 8) / 6.5);
    if (room < 3) return;
    pen.fillStyle = text;
    pen.fillText((op?.summary ?? module.name).slice(0, room), left + 4, y + 16, right - left - 8);
  }
}
