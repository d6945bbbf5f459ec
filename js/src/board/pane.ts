/** One stage's place on the board: its scene and the camera on it. */
import { select } from "d3-selection";
import { type ZoomTransform, zoom, zoomIdentity } from "d3-zoom";
import { type Highlight, highlightOf, Looks } from "../draw/look";
import { Minimap } from "../draw/minimap";
import { clamp } from "../model/collections";
import type { Diagram } from "../model/diagram";
import { READING_ZOOM } from "../model/opening";
import { boundsOf, fitted, type Item, isOpen, type Rect, type Scene, wireBounds } from "../model/scene";
import type { Store } from "../store";

export interface Camera {
  x: number;
  y: number;
  k: number;
}

const TIGHT_ZOOM = 0.64;
const MIN_ZOOM = 0.02;
const MAX_ZOOM = 3;
const MARGIN = 10;
const GLIDE_MS = 220;

export class Pane {
  /** Where the graph is drawn, in the board's pixels. */
  frame: Rect = { x: 0, y: 0, width: 0, height: 0 };
  camera: Camera = { x: 0, y: 0, k: 1 };
  diagram!: Diagram;
  scene!: Scene;
  looks!: Looks;
  highlight!: Highlight;
  hovered: Item | undefined;
  readonly minimap = new Minimap();
  private readonly zoomer = zoom<HTMLElement, unknown>();
  private flight: { from: Camera; to: Camera; start: number } | undefined;

  constructor(
    readonly element: HTMLElement,
    moved: () => void,
  ) {
    this.zoomer
      .scaleExtent([MIN_ZOOM, MAX_ZOOM])
      .clickDistance(4)
      .extent(() => [
        [0, 0],
        [this.frame.width, this.frame.height],
      ])
      // One finger scrolls the page until the pane has been tapped, and a bare wheel never zooms.
      .filter((event) => {
        if (event.type === "wheel") return event.ctrlKey || event.metaKey;
        return event.touches ? element.matches(":focus") : !event.button;
      })
      .wheelDelta((event) => clamp(-event.deltaY * (event.deltaMode ? 0.05 : 0.01), -0.3, 0.3))
      .constrain((transform) => this.constrained(transform))
      .on("zoom", ({ transform, sourceEvent }) => {
        if (sourceEvent) this.flight = undefined;
        this.camera = transform;
        moved();
      });
    select(element).call(this.zoomer).on("dblclick.zoom", null);
  }

  dispose(): void {
    select(this.element).on(".zoom", null);
  }

  refresh(store: Store, diagram: Diagram): void {
    const { looks } = this;
    if (looks?.diagram !== diagram || looks.coloring !== store.coloring) {
      this.looks = new Looks(diagram, store.coloring, store.timed);
    }
    this.diagram = diagram;
    this.scene = diagram.scene(store.open);
    this.highlight = highlightOf(store, diagram, this.scene);
    this.hovered = undefined;
  }

  visibleArea(): Rect {
    const { x, y, k } = this.camera;
    return { x: -x / k, y: -y / k, width: this.frame.width / k, height: this.frame.height / k };
  }

  /** A rectangle of the scene in the pane's own pixels. */
  inPane(rect: Rect, { x, y, k } = this.camera): Rect {
    return { x: x + rect.x * k, y: y + rect.y * k, width: rect.width * k, height: rect.height * k };
  }

  /** Where an item is drawn, in the board's pixels. */
  onBoard(item: Item): Rect {
    const own = this.inPane(isOpen(item) ? item : fitted(item, this.visibleArea()));
    return { ...own, x: own.x + this.frame.x, y: own.y + this.frame.y };
  }

  /** The innermost box under a pointer, and the point within that box. */
  hit(event: MouseEvent): { item: Item; x: number; y: number } | undefined {
    const { left, top } = this.element.getBoundingClientRect();
    const x = (event.clientX - left - this.camera.x) / this.camera.k;
    const y = (event.clientY - top - this.camera.y) / this.camera.k;
    const item = this.scene.itemsIn({ x, y, width: 0, height: 0 }).at(-1);
    const area = this.visibleArea();
    // An open group's header starts at the pane's edge if the group starts beyond it.
    return (
      item && {
        item,
        x: x - (isOpen(item) ? Math.max(item.x, area.x) : fitted(item, area).x),
        y: y - item.y,
      }
    );
  }

  /** Where the camera is, or will be once it has arrived. */
  get destination(): Camera {
    return this.flight?.to ?? this.camera;
  }

  jump(camera: Camera): void {
    this.flight = undefined;
    this.place(camera);
  }

  glide(to: Camera): void {
    const far = Math.abs(to.y - this.camera.y) > 8 * this.frame.height;
    if (far || matchMedia("(prefers-reduced-motion: reduce)").matches) this.jump(to);
    else {
      this.flight = { from: this.camera, to, start: performance.now() };
      this.place(this.camera);
    }
  }

  /** Moves a gliding camera on. False once it is at rest. */
  advance(): boolean {
    if (!this.flight) return false;
    const { from, to, start } = this.flight;
    const part = 1 - (1 - Math.min(1, (performance.now() - start) / GLIDE_MS)) ** 3;
    const mix = (key: keyof Camera) => from[key] + (to[key] - from[key]) * part;
    this.place({ x: mix("x"), y: mix("y"), k: mix("k") });
    if (part === 1) this.flight = undefined;
    return part < 1;
  }

  /** False if the graph's end stopped it. */
  panBy(dx: number, dy: number): boolean {
    const { x, y, k } = this.camera;
    const [least, most] = this.verticalRange(k);
    const toY = clamp(y + dy, Math.min(y, least), Math.max(y, most));
    this.jump(this.constrained({ x: x + dx, y: toY, k }));
    return Math.abs(dx) > Math.abs(dy) || this.camera.y !== y;
  }

  /** Centres on a height of the graph, from 0 at its top to 1 at its bottom. */
  scrollTo(part: number): void {
    const { k } = this.camera;
    this.jump(this.centred({ x: 0, y: this.frame.height / 2 - part * this.scene.level.height * k, k }));
  }

  zoomBy(factor: number): void {
    const { x, y, k } = this.destination;
    const scale = clamp(k * factor, MIN_ZOOM, MAX_ZOOM) / k;
    const [centreX, centreY] = [this.frame.width / 2, this.frame.height / 2];
    const to = { x: centreX + (x - centreX) * scale, y: centreY + (y - centreY) * scale, k: k * scale };
    this.glide(this.scene.level.width * to.k <= this.frame.width ? this.centred(to) : this.tidied(to));
  }

  /** The zoom at which the graph's top fits across. */
  naturalZoom(): number {
    const band = { x: 0, y: 0, width: this.scene.level.width, height: this.frame.height };
    const [all, framed, boxes] = this.extentsIn(band).map(
      ({ width }) => (this.frame.width - MARGIN) / Math.max(1, width),
    );
    if (boxes >= READING_ZOOM) return clamp(all >= READING_ZOOM ? all : framed, READING_ZOOM, 1);
    // A little smaller is better than cut off.
    return [all, boxes].find((k) => k >= TIGHT_ZOOM) ?? READING_ZOOM;
  }

  /** The graph's top, at zoom `k`. */
  home(k: number): Camera {
    return this.centred({ x: 0, y: MARGIN, k });
  }

  fit(): void {
    const { width, height } = this.scene.level;
    const fits = Math.min((this.frame.width - 2 * MARGIN) / width, (this.frame.height - 2 * MARGIN) / height);
    this.glide(this.home(clamp(fits, MIN_ZOOM, 1)));
  }

  /** Moves a camera sideways to the middle of the boxes at its height. */
  centred({ y, k }: Camera): Camera {
    const band = { x: 0, y: -y / k, width: this.scene.level.width, height: this.frame.height / k };
    const boxes = this.scene.itemsIn(band).filter((item) => !isOpen(item));
    const fitting = this.extentsIn(band).find(({ width }) => width * k <= this.frame.width);
    const centres = boxes.map((item) => item.x + item.width / 2).sort((a, b) => a - b);
    const middle = !boxes.length
      ? band.width / 2
      : fitting
        ? fitting.x + fitting.width / 2
        : centres[centres.length >> 1];
    return this.tidied({ x: this.frame.width / 2 - middle * k, y, k });
  }

  /** Without empty space above or below the graph. */
  tidied({ x, y, k }: Camera): Camera {
    return {
      x: Math.round(x),
      y: Math.round(clamp(y, ...this.verticalRange(k))),
      k,
    };
  }

  /** The bounds of all in a band, then without the wires, then without the open groups too. */
  private extentsIn(band: Rect): Rect[] {
    const items = this.scene.itemsIn(band);
    const wires = this.scene.wiresIn(band).map(wireBounds);
    return [[...items, ...wires], items, items.filter((item) => !isOpen(item))].map(boundsOf);
  }

  private verticalRange(k: number): [number, number] {
    return [Math.min(MARGIN, this.frame.height - this.scene.level.height * k - 4 * MARGIN), MARGIN];
  }

  /** The graph cannot be dragged out of sight. */
  private constrained({ x, y, k }: Camera): ZoomTransform {
    const { width, height } = this.scene.level;
    const keep = 6 * MARGIN;
    return zoomIdentity
      .translate(
        clamp(x, keep - width * k, this.frame.width - keep),
        clamp(y, keep - height * k, this.frame.height - keep),
      )
      .scale(k);
  }

  private place({ x, y, k }: Camera): void {
    this.zoomer.transform(select(this.element), zoomIdentity.translate(x, y).scale(k));
  }
}
