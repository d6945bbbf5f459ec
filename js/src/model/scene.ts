/** A pane's boxes and wires at their final coordinates, indexed for culling and for the pointer. */
import Flatbush from "flatbush";
import type { Arrow } from "./flow";
import type { Label } from "./labels";
import type { Content, Level } from "./level";
import type { Group, Tree } from "./tree";

export interface Rect {
  x: number;
  y: number;
  width: number;
  height: number;
}

export type Item = Content & Rect & { label: Label };

export interface Wire {
  points: number[];
  arrows: Arrow[];
  /** Whether each end meets a box. If not, the wire goes on across a group's border. */
  starts: boolean;
  ends: boolean;
  /** The first wire out of a box carries its tensor's shape. */
  labelled: boolean;
}

const LEAST_FITTED = 130;

export const isOpen = (item: Item) => item.kind === "group" && item.level !== undefined;

export function boundsOf(rects: Rect[]): Rect {
  let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const { x, y, width, height } of rects) {
    left = Math.min(left, x);
    top = Math.min(top, y);
    right = Math.max(right, x + width);
    bottom = Math.max(bottom, y + height);
  }
  return { x: left, y: top, width: right - left, height: bottom - top };
}

/** A box that is wider than the view is drawn narrower about its middle, so that its words are not cut off. */
export function fitted({ x, y, width, height }: Rect, view: Rect): Rect {
  const own = Math.min(width, Math.max(LEAST_FITTED, view.width - 10));
  return { x: x + (width - own) / 2, y, width: own, height };
}

export function wireBounds({ points }: Wire): Rect {
  const xs = points.filter((_, i) => i % 2 === 0);
  const x = xs.reduce((a, b) => Math.min(a, b));
  const width = xs.reduce((a, b) => Math.max(a, b)) - x;
  return { x, y: points[1], width, height: points[points.length - 1] - points[1] };
}

/** A function from an area to the things in it, in their original order. */
function indexed<T>(things: T[], rectOf: (thing: T) => Rect): (area: Rect) => T[] {
  if (!things.length) return () => [];
  const index = new Flatbush(things.length);
  for (const thing of things) {
    const { x, y, width, height } = rectOf(thing);
    index.add(x, y, x + width, y + height);
  }
  index.finish();
  return ({ x, y, width, height }) =>
    index
      .search(x, y, x + width, y + height)
      .sort((a, b) => a - b)
      .map((i) => things[i]);
}

export class Scene {
  /** Each open group before what it holds. */
  readonly items: Item[] = [];
  readonly wires: Wire[] = [];
  readonly itemsIn: (area: Rect) => Item[];
  readonly wiresIn: (area: Rect) => Wire[];
  private readonly placed = new Map<Group | number, Item>();

  constructor(
    readonly level: Level,
    private readonly tree: Tree,
  ) {
    this.place(level, 0, 0);
    this.itemsIn = indexed(this.items, (item) => item);
    this.wiresIn = indexed(this.wires, wireBounds);
  }

  /** The box that stands for a vertex or group: its own, or that of the closed group around it. */
  itemOf(thing: Group | number): Item | undefined {
    let group = typeof thing === "number" ? this.tree.parentOf[thing] : thing.parent;
    let item = this.placed.get(thing);
    for (; !item && group; group = group.parent) item = this.placed.get(group);
    return item;
  }

  private place(level: Level, boxX: number, boxY: number): void {
    const { layout, cells, links } = level;
    const [left, top] = [boxX + level.left, boxY + level.top];
    cells.forEach((cell, i) => {
      if (!cell) return;
      const inner = cell.kind === "group" ? cell.level : undefined;
      const { width, height } = inner ?? cell.label;
      const item = { ...cell, x: left + layout.x[i] - width / 2, y: top + layout.y[i], width, height };
      this.items.push(item);
      if (cell.kind !== "stub") this.placed.set(cell.kind === "group" ? cell.group : cell.vertex, item);
      if (inner) this.place(inner, item.x, item.y);
    });

    const solid = (box: number) => !!cells[box] && !(cells[box].kind === "group" && cells[box].level);
    const labelled = new Set<number>();
    links.forEach(({ from, to, arrows }, i) => {
      const points = layout.routes[i].map((value, j) => value + (j % 2 ? top : left));
      if (!cells[from]) points.unshift(points[0], boxY);
      if (!cells[to]) points.push(points[points.length - 2], boxY + level.height);
      const first = solid(from) && !labelled.has(from) && /node|group/.test(cells[from]?.kind ?? "");
      labelled.add(from);
      this.wires.push({ points, arrows, starts: solid(from), ends: solid(to), labelled: first });
    });
  }
}
