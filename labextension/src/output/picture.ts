/** A picture that opens fitted to its place, and can be zoomed, panned and enlarged. */

import { bindKeys, button, element, highlighted } from "./dom";
import { readSvg } from "./svg";

const PIXELS_PER_POINT = 4 / 3;
const ZOOM_STEP = 1.5;
const MAX_SCALE = 5; // Pixels to a point, at the closest.
const PAN_STEP = 60;

/** Zooming and panning move the SVG's `viewBox`, so the browser keeps it fitted on a resize. */
export class Picture {
  readonly node = element("div", "arr-picture");
  private readonly svg: SVGSVGElement;
  private readonly whole: DOMRect;
  private readonly tooltip = element("div", "arr-tooltip");
  private readonly edges: SVGElement[];

  /** `close` is given if this is the enlarged copy. */
  constructor(
    private readonly source: string,
    private readonly close?: () => void,
  ) {
    this.svg = readSvg(source);
    this.whole = DOMRect.fromRect(this.svg.viewBox.baseVal);
    this.edges = [...this.svg.querySelectorAll<SVGElement>("[data-id^='edge_']")];
    this.node.style.setProperty("--arr-shape", `${this.whole.width} / ${this.whole.height}`);
    this.node.style.setProperty("--arr-height", `${this.whole.height * PIXELS_PER_POINT}px`);
    this.tooltip.hidden = true;
    this.node.append(this.toolbar(), this.svg, this.tooltip);
    this.listen();
  }

  private toolbar(): HTMLElement {
    const hint = `Drag to pan, ${this.close ? "scroll" : "Ctrl-scroll"} to zoom, hover for source`;
    return element(
      "div",
      "arr-toolbar",
      element("span", "arr-hint", hint),
      button("−", "Zoom out", () => this.zoom(1 / ZOOM_STEP)),
      button("+", "Zoom in", () => this.zoom(ZOOM_STEP)),
      button("Fit", "Fit", () => this.show(this.whole)),
      this.close
        ? button("Close", "Close", this.close)
        : button("Enlarge", "Enlarge", () => this.enlarge()),
    );
  }

  private listen(): void {
    const { svg } = this;
    bindKeys(this.node, {
      "+": () => this.zoom(ZOOM_STEP),
      "=": () => this.zoom(ZOOM_STEP),
      "-": () => this.zoom(1 / ZOOM_STEP),
      "0": () => this.show(this.whole),
      ArrowLeft: () => this.pan(PAN_STEP, 0),
      ArrowRight: () => this.pan(-PAN_STEP, 0),
      ArrowUp: () => this.pan(0, PAN_STEP),
      ArrowDown: () => this.pan(0, -PAN_STEP),
    });
    svg.onwheel = (event) => {
      // A plain wheel scrolls the notebook. A pinch arrives with `ctrlKey`.
      if (!(event.ctrlKey || event.metaKey || this.close)) return;
      event.preventDefault();
      this.zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 100), event);
    };
    svg.ondblclick = (event) => this.zoom(ZOOM_STEP ** 2, event);
    let held: PointerEvent | null = null;
    svg.onpointerdown = (event) => {
      if (event.button !== 0) return;
      held = event;
      svg.setPointerCapture(event.pointerId);
    };
    svg.onlostpointercapture = () => {
      held = null;
    };
    svg.onpointermove = (event) => {
      if (held) {
        this.pan(event.clientX - held.clientX, event.clientY - held.clientY);
        held = event;
      }
      this.hover(event);
    };
    svg.onpointerleave = (event) => this.hover(event);
  }

  private get view(): DOMRectReadOnly {
    return DOMRect.fromRect(this.svg.viewBox.baseVal);
  }

  /** From the picture's points to the window's pixels. */
  private get toWindow(): DOMMatrix {
    return this.svg.getScreenCTM() ?? new DOMMatrix();
  }

  /** Shows that part, but keeps its centre on the picture. */
  private show({ x, y, width, height }: DOMRectReadOnly): void {
    const left = Math.min(Math.max(x, -width / 2), this.whole.width - width / 2);
    const top = Math.min(Math.max(y, -height / 2), this.whole.height - height / 2);
    this.svg.setAttribute("viewBox", `${left} ${top} ${width} ${height}`);
  }

  /** Zooms about the pointer, or else the centre. */
  private zoom(wanted: number, pointer?: MouseEvent): void {
    const { x, y, width, height } = this.view;
    const factor = Math.min(wanted, Math.max(1, MAX_SCALE / this.toWindow.a));
    const fixed = pointer
      ? new DOMPoint(pointer.clientX, pointer.clientY).matrixTransform(this.toWindow.inverse())
      : new DOMPoint(x + width / 2, y + height / 2);
    const left = fixed.x - (fixed.x - x) / factor;
    const top = fixed.y - (fixed.y - y) / factor;
    const part = new DOMRect(left, top, width / factor, height / factor);
    this.show(part.width < this.whole.width ? part : this.whole);
  }

  private pan(right: number, down: number): void {
    const { x, y, width, height } = this.view;
    const scale = this.toWindow.a;
    this.show(new DOMRect(x - right / scale, y - down / scale, width, height));
  }

  private enlarge(): void {
    const dialog = element("dialog", "arr-enlarged");
    dialog.append(new Picture(this.source, () => dialog.close()).node);
    dialog.onclose = () => dialog.remove();
    document.body.append(dialog);
    dialog.showModal();
  }

  /** Shows the source of what is under the pointer, and fades the arrows that are not its own. */
  private hover(event: PointerEvent): void {
    const target = event.target as Element;
    const id = target.closest<SVGElement>("[data-id^='node']")?.dataset.id;
    for (const edge of this.edges) {
      edge.classList.toggle("arr-faded", !!id && !edge.dataset.id?.split("_").includes(id));
    }
    const source = target.closest<SVGElement>("[data-source]")?.dataset.source ?? "";
    const { tooltip } = this;
    tooltip.hidden = !source;
    if (!source) return;
    if (tooltip.textContent !== source) tooltip.replaceChildren(...highlighted(source));
    const frame = this.node.getBoundingClientRect();
    const [x, y] = [event.clientX - frame.left, event.clientY - frame.top];
    const fitsBelow = y + 18 + tooltip.offsetHeight < frame.height;
    tooltip.style.left = `${Math.max(0, Math.min(x + 12, frame.width - tooltip.offsetWidth))}px`;
    tooltip.style.top = `${fitsBelow ? y + 18 : Math.max(0, y - 10 - tooltip.offsetHeight)}px`;
  }
}
