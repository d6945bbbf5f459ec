/** The bands between two neighbouring panes: strong ones for the selection, and faint ones for fusions. */
import type { Pane } from "../board/pane";
import { cached, clamp } from "../model/collections";
import { SURE } from "../model/links";
import type { Item, Rect } from "../model/scene";
import type { Group } from "../model/tree";
import { TEXT_ZOOM } from "./boxes";
import type { Theme } from "./theme";

interface Ribbon {
  left: Item;
  right: Item;
  doubtful: boolean;
}

const MAX_RIBBONS = 200;
const MOST_OUTLINED = 6;
const AMBER = "#d9a400";
/** A faint band joins boxes no further apart than this, or shared masks would cross the whole picture. */
const FAINT_REACH = 260;

export class Ribbons {
  private readonly lit: Ribbon[];
  private readonly partners = new Map<Item, Map<Item, number>>();

  /** Fusions are drawn only between `level` panes, where their boxes are side by side. */
  constructor(
    private readonly left: Pane,
    private readonly right: Pane,
    private readonly level: boolean,
  ) {
    const joined = new Map<Item, Map<Item, number>>();
    const links = left.diagram.model.links(left.diagram.stage, right.diagram.stage);
    for (const node of left.highlight.nodes) {
      const from = litBox(left, node);
      for (const [other, probability] of from ? links.follow([node]) : []) {
        const to = right.highlight.nodes.has(other) && litBox(right, other);
        if (from && to)
          keepBest(
            cached(joined, from, () => new Map()),
            to,
            probability,
          );
      }
    }
    this.lit = [...joined].flatMap(([from, all]) =>
      [...all].map(([to, probability]) => ({ left: from, right: to, doubtful: probability < SURE })),
    );
  }

  /** `inView` has the boxes in view in the left pane and in the right one. */
  draw(context: CanvasRenderingContext2D, theme: Theme, inView: Item[][]): void {
    if (this.level && this.left.camera.k >= TEXT_ZOOM) {
      this.fill(context, this.fusions(inView), theme.wire, "1f");
    }
    this.fill(context, this.lit, theme.accent, "2b");
  }

  /** The links of the boxes that have several counterparts across the gap. */
  private fusions([inLeft, inRight]: Item[][]): Ribbon[] {
    const { left, right } = this;
    const from = (items: Item[], pane: Pane, other: Pane) =>
      items.flatMap((item) => {
        const { x, width } = other.visibleArea();
        const partners = item.kind === "node" ? [...this.partnersOf(item, pane, other)] : [];
        const all = partners.filter(([box]) => box.x < x + width && box.x + box.width > x);
        return all.length < 2
          ? []
          : all.map(([partner, probability]) => ({ item, partner, doubtful: probability < SURE }));
      });
    return [
      ...from(inLeft, left, right).map(({ item, partner, doubtful }) => ({
        left: item,
        right: partner,
        doubtful,
      })),
      ...from(inRight, right, left).map(({ item, partner, doubtful }) => ({
        left: partner,
        right: item,
        doubtful,
      })),
    ];
  }

  private partnersOf(item: Item & { vertex: number }, { diagram }: Pane, other: Pane): Map<Item, number> {
    return cached(this.partners, item, () => {
      const found = new Map<Item, number>();
      for (const [node, probability] of diagram.model
        .links(diagram.stage, other.diagram.stage)
        .follow([item.vertex])) {
        const box = other.diagram.flow.draws(node) && other.scene.itemOf(node);
        if (box && Math.abs(box.y - item.y) < FAINT_REACH) keepBest(found, box, probability);
      }
      return found;
    });
  }

  /** A doubtful link is amber. The selection's few also get a dashed outline, which does not rest on colour. */
  private fill(context: CanvasRenderingContext2D, ribbons: Ribbon[], color: string, alpha: string): void {
    const doubted = ribbons.filter(({ doubtful }) => doubtful);
    // A single path for each kind, so that the fill is as light where bands overlap as elsewhere.
    this.trace(
      context,
      ribbons.filter(({ doubtful }) => !doubtful),
    );
    context.fillStyle = color + alpha;
    context.fill();
    this.trace(context, doubted);
    context.fillStyle = AMBER + alpha;
    context.fill();
    if (ribbons !== this.lit || doubted.length > MOST_OUTLINED) return;
    context.strokeStyle = AMBER;
    context.lineWidth = 1;
    context.setLineDash([3, 3]);
    context.stroke();
    context.setLineDash([]);
  }

  private trace(context: CanvasRenderingContext2D, ribbons: Ribbon[]): void {
    const { left, right } = this;
    const { y: top, height } = left.frame;
    const inView = (rect: Rect) => rect.y + rect.height > top && rect.y < top + height;
    const limit = (y: number) => clamp(y, top - height, top + 2 * height);
    context.beginPath();
    let count = 0;
    for (const ribbon of ribbons) {
      const [a, b] = [left.onBoard(ribbon.left), right.onBoard(ribbon.right)];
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
  }
}

function keepBest(boxes: Map<Item, number>, box: Item, probability: number): void {
  boxes.set(box, Math.max(probability, boxes.get(box) ?? 0));
}

/** The lit box that holds a node: its own, or that of a module around it. */
function litBox({ scene, highlight, diagram }: Pane, node: number): Item | undefined {
  let item = scene.itemOf(node);
  for (let group: Group | undefined = diagram.tree.parentOf[node]; group; group = group.parent) {
    if (item && highlight.lit.has(item)) break;
    item = scene.itemOf(group);
  }
  return item && highlight.lit.has(item) ? item : undefined;
}
