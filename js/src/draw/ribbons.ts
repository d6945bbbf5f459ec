/** The bands that join the selection to its counterparts in the next pane. */
import type { Pane } from "../board/pane";
import { append, clamp } from "../model/collections";
import type { Model } from "../model/model";
import type { Item, Rect } from "../model/scene";

export type Ribbon = [left: Item, right: Item];

const MAX_RIBBONS = 200;

/** One for each pair of lit boxes that hold linked nodes. */
export function findRibbons(model: Model, left: Pane, right: Pane): Ribbon[] {
  const links = model.links(left.diagram.stage, right.diagram.stage);
  const litBox = ({ scene, highlight, diagram }: Pane, node: number) => {
    let item = scene.itemOf(node);
    for (let g: typeof diagram.tree.root | undefined = diagram.tree.parentOf[node]; g; g = g.parent) {
      if (item && highlight.lit.has(item)) break;
      item = scene.itemOf(g);
    }
    return item && highlight.lit.has(item) ? item : undefined;
  };
  const joined = new Map<Item, Item[]>();
  for (const node of left.highlight.nodes) {
    const from = litBox(left, node);
    for (const other of links?.counterparts(node) ?? []) {
      const to = right.highlight.nodes.has(other) && litBox(right, other);
      if (from && to && !joined.get(from)?.includes(to)) append(joined, from, to);
    }
  }
  return [...joined].flatMap(([from, all]) => all.map((to): Ribbon => [from, to]));
}

export function drawRibbons(
  context: CanvasRenderingContext2D,
  ribbons: Ribbon[],
  left: Pane,
  right: Pane,
): void {
  const { y: top, height } = left.frame;
  const inView = (rect: Rect) => rect.y + rect.height > top && rect.y < top + height;
  const limit = (y: number) => clamp(y, top - height, top + 2 * height);
  // A single path, so that the fill is as light where bands overlap as elsewhere.
  context.beginPath();
  let count = 0;
  for (const [from, to] of ribbons) {
    const [a, b] = [left.onBoard(from), right.onBoard(to)];
    if (!(inView(a) || inView(b)) || count++ > MAX_RIBBONS) continue;
    const x0 = clamp(a.x + a.width - 3, left.frame.x, left.frame.x + left.frame.width);
    const x1 = clamp(b.x + 3, right.frame.x, right.frame.x + right.frame.width);
    const middle = (x0 + x1) / 2;
    const [a0, a1, b0, b1] = [a.y, a.y + a.height, b.y, b.y + b.height].map(limit);
    context.moveTo(x0, a0);
    context.bezierCurveTo(middle, a0, middle, b0, x1, b0);
    context.lineTo(x1, b1);
    context.bezierCurveTo(middle, b1, middle, a1, x0, a1);
    context.closePath();
  }
  context.fill();
}
