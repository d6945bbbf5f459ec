/** One stage's place on the board: its scene, seen through a viewport. */
import { type Highlight, highlightOf } from "../draw/highlight";
import { Looks } from "../draw/look";
import { Minimap } from "../draw/minimap";
import type { Diagram } from "../model/diagram";
import { HEADER } from "../model/level";
import { fitted, type Item, isOpen, type Rect, type Scene } from "../model/scene";
import type { Store } from "../state/store";
import { Viewport } from "./viewport";

export class Pane extends Viewport {
  diagram!: Diagram;
  scene!: Scene;
  looks!: Looks;
  highlight!: Highlight;
  hovered: Item | undefined;
  readonly minimap = new Minimap();

  /** Takes the store's state for the pane at this position. */
  refresh(store: Store, position: number): void {
    const { looks } = this;
    this.diagram = store.panes[position];
    if (looks?.diagram !== this.diagram || looks.coloring !== store.coloring) {
      this.looks = new Looks(this.diagram, store.coloring, store.timed);
    }
    this.content = this.scene = store.scenes[position];
    this.highlight = highlightOf(store.selection, this.diagram, this.scene);
    this.hovered = undefined;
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
    if (!item) return undefined;
    const area = this.visibleArea();
    // An open group's header starts at the pane's edge if the group starts beyond it.
    const start = isOpen(item) ? Math.max(item.x, area.x) : fitted(item, area).x;
    return { item, x: x - start, y: y - item.y };
  }

  /** The innermost open module whose header has left the top of the pane. */
  get breadcrumb(): string {
    const area = this.visibleArea();
    const crossing = this.scene.itemsIn({ ...area, height: 0 });
    const item = crossing.findLast((own) => isOpen(own) && own.y + HEADER / 2 < area.y);
    return item?.kind === "group" ? item.group.key : "";
  }
}
