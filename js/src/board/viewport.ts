/** A camera on one element. Dragging and pinching are d3-zoom's; gliding is done here. */
import { select } from "d3-selection";
import { type ZoomTransform, zoom, zoomIdentity } from "d3-zoom";
import { clamp } from "../model/collections";
import type { Rect } from "../model/scene";

/** A point of the scene is drawn at `point * k + (x, y)`. */
export interface Camera {
  x: number;
  y: number;
  k: number;
}

const MIN_ZOOM = 0.02;
const MAX_ZOOM = 3;
const GLIDE_MS = 220;
/** This much of the scene always stays in sight. */
const KEPT = 60;
export const MARGIN = 10;

export class Viewport {
  /** Where the scene is drawn, in the board's pixels. */
  frame: Rect = { x: 0, y: 0, width: 0, height: 0 };
  camera: Camera = { x: 0, y: 0, k: 1 };
  /** The size of the scene. */
  content = { width: 1, height: 1 };
  private readonly zoomer = zoom<HTMLElement, unknown>();
  private flight: { from: Camera; to: Camera; start: number } | undefined;

  /** `moved` is told whether it was the user's own hand that moved the camera. */
  constructor(
    readonly element: HTMLElement,
    moved: (byHand: boolean) => void,
  ) {
    this.zoomer
      .clickDistance(4)
      .extent(() => [
        [0, 0],
        [this.frame.width, this.frame.height],
      ])
      // One finger scrolls the page until the pane has been tapped, and a bare wheel never zooms.
      .filter((event) => {
        this.zoomer.scaleExtent(this.zoomRange);
        if (event.type === "wheel") return event.ctrlKey || event.metaKey;
        return event.touches ? element.matches(":focus") : !event.button;
      })
      .wheelDelta((event) => clamp(-event.deltaY * (event.deltaMode ? 0.05 : 0.01), -0.3, 0.3))
      .constrain((transform) => this.inSight(transform))
      .on("zoom", ({ transform, sourceEvent }) => {
        if (sourceEvent) this.flight = undefined;
        this.camera = transform;
        moved(!!sourceEvent);
      });
    select(element).call(this.zoomer).on("dblclick.zoom", null);
  }

  dispose(): void {
    select(this.element).on(".zoom", null);
  }

  /** The zoom at which the whole scene fits. */
  get wholeZoom(): number {
    const { frame, content } = this;
    return Math.min(
      1,
      (frame.width - 2 * MARGIN) / content.width,
      (frame.height - 2 * MARGIN) / content.height,
    );
  }

  get zoomRange(): [number, number] {
    return [Math.min(MIN_ZOOM, this.wholeZoom), MAX_ZOOM];
  }

  /** Where the camera is, or will be once it has arrived. */
  get destination(): Camera {
    return this.flight?.to ?? this.camera;
  }

  visibleArea(): Rect {
    const { x, y, k } = this.camera;
    return { x: -x / k, y: -y / k, width: this.frame.width / k, height: this.frame.height / k };
  }

  /** A rectangle of the scene in the pane's own pixels. */
  inPane(rect: Rect, { x, y, k } = this.camera): Rect {
    return { x: x + rect.x * k, y: y + rect.y * k, width: rect.width * k, height: rect.height * k };
  }

  /** The camera's `y` at the scene's bottom and at its top. */
  verticalRange(k: number): [number, number] {
    return [Math.min(MARGIN, this.frame.height - this.content.height * k - 4 * MARGIN), MARGIN];
  }

  /** The nearest camera that has some of the scene in sight. */
  inSight({ x, y, k }: Camera): ZoomTransform {
    const { frame, content } = this;
    const within = (at: number, size: number, room: number) =>
      clamp(at, Math.min(MARGIN, KEPT - size * k), room - KEPT);
    return zoomIdentity
      .translate(within(x, content.width, frame.width), within(y, content.height, frame.height))
      .scale(k);
  }

  jump(camera: Camera): void {
    this.flight = undefined;
    this.place(camera);
  }

  /** Cameras that must stay level are given the same `start`. */
  glide(to: Camera, start: number): void {
    const far = Math.abs(to.y - this.camera.y) > 8 * this.frame.height;
    if (far || matchMedia("(prefers-reduced-motion: reduce)").matches) this.jump(to);
    else {
      this.flight = { from: this.camera, to, start };
      this.place(this.camera);
    }
  }

  /** Moves a gliding camera on. False once it is at rest. */
  advance(now: number): boolean {
    if (!this.flight) return false;
    const { from, to, start } = this.flight;
    const part = 1 - (1 - Math.min(1, (now - start) / GLIDE_MS)) ** 3;
    const mix = (key: keyof Camera) => from[key] + (to[key] - from[key]) * part;
    this.place(part === 1 ? to : { x: mix("x"), y: mix("y"), k: mix("k") });
    if (part === 1) this.flight = undefined;
    return part < 1;
  }

  private place({ x, y, k }: Camera): void {
    this.zoomer.transform(select(this.element), zoomIdentity.translate(x, y).scale(k));
  }
}
