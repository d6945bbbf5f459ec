/** The panes together: one canvas, drawn on demand, and cameras that follow the store. */
import { paint } from "../draw/paint";
import { findRibbons, type Ribbon } from "../draw/ribbons";
import { Pen } from "../draw/text";
import type { Theme } from "../draw/theme";
import type { Item } from "../model/scene";
import type { Change, Store } from "../store";
import { findAnchor, holdAnchor, isInView, litArea, readingZoom, showing, twinOf } from "./follow";
import { listen } from "./input";
import { Pane } from "./pane";

export interface BoardEvents {
  /** A frame is due. */
  stirred(): void;
  /** A frame was drawn, and no other is due. */
  rested(): void;
  hovered(pane: Pane, item: Item | undefined): void;
  hint(text: string): void;
  ownsWheel(): boolean;
}

export class Board {
  panes: Pane[] = [];
  store!: Store;
  theme!: Theme;
  readonly hint: BoardEvents["hint"];
  readonly ownsWheel: BoardEvents["ownsWheel"];
  private ribbons: Ribbon[][] = [];
  private readonly pen: Pen;
  private readonly listening = new Map<Pane, AbortController>();
  private readonly observer = new ResizeObserver(() => this.measure());
  private unsubscribe = () => {};
  private request = 0;
  /** The zoom last chosen for the panes' size. */
  private natural = 0;

  constructor(
    readonly canvas: HTMLCanvasElement,
    private readonly events: BoardEvents,
  ) {
    this.hint = events.hint;
    this.ownsWheel = events.ownsWheel;
    this.pen = new Pen(canvas.getContext("2d", { alpha: false }) as CanvasRenderingContext2D);
    this.observer.observe(canvas);
  }

  dispose(): void {
    this.unsubscribe();
    this.observer.disconnect();
    cancelAnimationFrame(this.request);
    this.release(this.panes);
  }

  /** Puts the store's panes on these elements. An element that stays keeps its camera. */
  show(store: Store, elements: HTMLElement[]): void {
    this.unsubscribe();
    this.store = store;
    this.unsubscribe = store.subscribe((change) => this.follow(change));
    this.release(this.panes.filter((pane) => !elements.includes(pane.element)));
    this.panes = elements.map(
      (element) => this.panes.find((pane) => pane.element === element) ?? this.create(element),
    );
    this.refresh(() => undefined);
    this.measure();
  }

  setTheme(theme: Theme): void {
    this.theme = theme;
    this.redraw();
  }

  hover(pane: Pane, item: Item | undefined): void {
    if (pane.hovered === item) return;
    pane.hovered = item;
    pane.element.style.cursor = item ? "pointer" : "";
    this.events.hovered(pane, item);
    this.redraw();
  }

  redraw(): void {
    this.events.stirred();
    this.request ||= requestAnimationFrame(() => this.paint());
  }

  private create(element: HTMLElement): Pane {
    const pane = new Pane(element, () => this.redraw());
    const controller = new AbortController();
    listen(this, pane, controller.signal);
    this.listening.set(pane, controller);
    return pane;
  }

  private release(panes: Pane[]): void {
    for (const pane of panes) {
      this.listening.get(pane)?.abort();
      this.listening.delete(pane);
      pane.dispose();
    }
  }

  private measure(): void {
    const board = this.canvas.getBoundingClientRect();
    if (!board.width || !board.height) return; // a notebook gives no room to a cell that is scrolled away
    const fresh = this.panes.filter((pane) => !pane.frame.width);
    const resized: Pane[] = [];
    for (const pane of this.panes) {
      const { left, top, width, height } = pane.element.getBoundingClientRect();
      const grown = width - pane.frame.width;
      pane.frame = { x: left - board.left, y: top - board.top, width, height };
      if (!grown || fresh.includes(pane)) continue;
      pane.jump({ ...pane.destination, x: pane.destination.x + grown / 2 });
      resized.push(pane);
    }
    const k = Math.min(...this.panes.map((pane) => pane.naturalZoom()));
    // A pane that the user has not zoomed makes use of its new room, as in full screen.
    for (const pane of resized.filter(({ camera }) => camera.k === this.natural && camera.k !== k)) {
      const area = litArea(pane, k);
      const y = (pane.camera.y * k) / pane.camera.k;
      const watched = area && isInView(pane, area);
      pane.jump(watched ? showing(pane, area, k, pane.frame.height / 2) : pane.centred({ x: 0, y, k }));
    }
    if (fresh.length || resized.length) this.natural = k;
    for (const pane of fresh) {
      const area = litArea(pane, k);
      pane.jump(area ? showing(pane, area, k, pane.frame.height / 2) : pane.home(k));
    }
    this.paint();
  }

  /** Takes the store's new scenes, keeping in place what the user was looking at in each. */
  private refresh(preferred: (pane: Pane) => Parameters<typeof findAnchor>[1]): void {
    const diagrams = this.store.panes;
    this.panes.forEach((pane, i) => {
      const before = pane.scene;
      const anchor = pane.frame.width ? findAnchor(pane, preferred(pane)) : undefined;
      pane.refresh(this.store, diagrams[i]);
      if (anchor && pane.scene !== before) holdAnchor(pane, anchor);
      this.events.hovered(pane, undefined);
    });
    this.ribbons = this.panes.slice(1).map((pane, i) => findRibbons(this.store.model, this.panes[i], pane));
    this.redraw();
  }

  private follow(change: Change): void {
    const stages = this.store.panes.map((diagram) => diagram.stage);
    if (
      stages.length !== this.panes.length ||
      this.panes.some((pane, i) => pane.diagram.stage !== stages[i])
    ) {
      return; // the panes themselves are changing: `show` comes next
    }
    const lead = this.panes.find((pane) => change.kind !== "other" && pane.diagram.stage === change.from);
    const group = change.kind === "fold" ? change.group : undefined;
    const last = this.store.selection.at(-1);
    this.refresh((pane) => {
      if (group) return twinOf(pane, group);
      return last?.stage === pane.diagram.stage ? last.node : pane.highlight.nodes.values().next().value;
    });
    if (!this.panes[0].frame.width) return;
    if (change.kind === "select") this.reveal(lead);
    else if (change.kind === "fold") {
      const eye = group && lead?.scene.itemOf(group);
      for (const pane of this.panes) {
        const twin = group && twinOf(pane, group);
        const item = twin && pane.scene.itemOf(twin);
        const { k, y } = pane.camera;
        const level = lead && eye && item ? lead.inPane(eye).y - item.y * k : y;
        const camera = item ? pane.centred({ x: 0, y: level, k }) : pane.tidied(pane.camera);
        pane.glide(pane === lead ? { ...camera, y } : camera);
      }
    }
  }

  /** Brings the counterparts level with the selection. The pane that was clicked moves only if it must. */
  private reveal(lead: Pane | undefined): void {
    let eyeY = this.panes[0].frame.height / 2;
    if (lead) {
      const last = this.store.selection.at(-1);
      const item = last && !this.store.module && lead.scene.itemOf(lead.diagram.drawn([last.node])[0]);
      const area = item || litArea(lead, lead.camera.k);
      if (!area) return;
      const seen = lead.inPane(area);
      const stays = isInView(lead, { ...area, height: Math.min(area.height, 20) });
      if (!stays) lead.glide(showing(lead, area, lead.camera.k, seen.y + seen.height / 2));
      const arrived = lead.inPane(area, lead.destination);
      eyeY = arrived.y + arrived.height / 2;
    }
    for (const pane of this.panes) {
      const k = readingZoom(pane);
      const area = pane !== lead && litArea(pane, k);
      if (area) pane.glide(showing(pane, area, k, eyeY));
    }
  }

  private paint(): void {
    const moving = this.panes.filter((pane) => pane.advance()).length > 0;
    cancelAnimationFrame(this.request);
    this.request = 0;
    const { canvas, pen, panes, theme } = this;
    if (!panes[0]?.frame.width || !canvas.clientWidth) return;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) =>
      Math.round(size * devicePixelRatio),
    );
    if (canvas.width !== width || canvas.height !== height) [canvas.width, canvas.height] = [width, height];
    pen.context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.context.fillStyle = theme.page;
    pen.context.fillRect(0, 0, canvas.clientWidth + 1, canvas.clientHeight + 1);
    paint(pen, theme, panes, this.ribbons);
    if (moving) this.redraw();
    else this.events.rested();
  }
}
