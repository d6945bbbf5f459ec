/** The panes together: one canvas, which is drawn on demand. */
import { paint } from "../draw/paint";
import { Ribbons } from "../draw/ribbons";
import { Pen } from "../draw/text";
import type { Theme } from "../draw/theme";
import type { Item } from "../model/scene";
import type { Change, Store } from "../state/store";
import { Cameras } from "./cameras";
import { Follower } from "./follow";
import { Pane } from "./pane";
import { listen } from "./pointer";

export interface BoardEvents {
  /** A frame is due. */
  stirred(): void;
  /** A frame was drawn. It is the `last` if no other is due. */
  painted(last: boolean): void;
  hovered(pane: Pane, item: Item | undefined): void;
  hint(text: string): void;
  ownsWheel(): boolean;
}

export class Board {
  store!: Store;
  theme!: Theme;
  readonly cameras = new Cameras();
  /** Between each pane and the next. */
  ribbons: Ribbons[] = [];
  private focused: Pane | undefined;
  private readonly follower = new Follower(this.cameras);
  private readonly pen: Pen;
  private readonly listening = new Map<Pane, AbortController>();
  private readonly observer = new ResizeObserver(() => this.measure());
  private unsubscribe = () => {};
  private request = 0;

  constructor(
    readonly canvas: HTMLCanvasElement,
    readonly events: BoardEvents,
  ) {
    this.pen = new Pen(canvas.getContext("2d", { alpha: false }) as CanvasRenderingContext2D);
    this.observer.observe(canvas);
  }

  get panes(): Pane[] {
    return this.cameras.panes;
  }

  /** The pane that keys go to: the one with the selection, or else the one last used. */
  get active(): Pane {
    const selected = this.panes.filter(({ highlight }) => highlight.selected.size);
    const choices = selected.length ? selected : this.panes;
    return choices.find((pane) => pane === this.focused) ?? choices[0];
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
    this.unsubscribe = store.subscribe((change) => {
      const stages = store.shownStages;
      // If the panes themselves are changing, `show` comes next.
      if (
        stages.length === this.panes.length &&
        this.panes.every((pane, i) => pane.diagram.stage === stages[i])
      )
        this.refresh(change);
    });
    this.release(this.panes.filter((pane) => !elements.includes(pane.element)));
    this.cameras.panes = elements.map(
      (element) => this.panes.find((pane) => pane.element === element) ?? this.create(element),
    );
    this.refresh({ kind: "other" });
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

  private redraw(): void {
    this.events.stirred();
    this.request ||= requestAnimationFrame(() => this.paint());
  }

  private create(element: HTMLElement): Pane {
    let carrying = false;
    const pane = new Pane(element, (byHand) => {
      if (byHand && !carrying) {
        carrying = true;
        this.cameras.carry(pane);
        carrying = false;
      }
      this.redraw();
    });
    const controller = new AbortController();
    listen(this, pane, controller.signal);
    const remember = () => {
      this.focused = pane;
    };
    element.addEventListener("focus", remember, { signal: controller.signal });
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

  private refresh(change: Change): void {
    const { panes, store } = this;
    this.follower.follow(store, change);
    this.ribbons = panes.slice(1).map((pane, i) => new Ribbons(panes[i], pane, store.options.level));
    this.events.hovered(panes[0], undefined);
    this.redraw();
  }

  private measure(): void {
    const board = this.canvas.getBoundingClientRect();
    if (!board.width || !board.height) return; // a notebook gives no room to a cell that is scrolled away
    const fresh = this.panes.filter((pane) => !pane.frame.width);
    const resized = this.panes.filter((pane) => {
      const { left, top, width, height } = pane.element.getBoundingClientRect();
      const grown = fresh.includes(pane) ? 0 : width - pane.frame.width;
      pane.frame = { x: left - board.left, y: top - board.top, width, height };
      if (grown) pane.jump({ ...pane.destination, x: pane.destination.x + grown / 2 });
      return grown;
    });
    this.follower.fitRoom(fresh, resized);
    this.paint();
  }

  private paint(): void {
    const now = performance.now();
    const moving = this.panes.filter((pane) => pane.advance(now)).length > 0;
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
    this.events.painted(!moving);
  }
}
