/**
 * Puts counterparts at the same height in all panes, by adding space between the rows of each.
 *
 * Each pane is matched with the pane of its nearest ancestor: the heaviest set of pairs of rows that do
 * not cross. Such matches form a tree, so they cannot contradict each other.
 */
import { cached, groupBy } from "./collections";
import type { Diagram } from "./diagram";
import type { Model } from "./model";
import { type Gap, type Item, isOpen, type Scene } from "./scene";

export interface Placed {
  diagram: Diagram;
  scene: Scene;
}

/** The top of a row in the reference pane and in the other, and how much their being level is worth. */
interface Pair {
  reference: number;
  own: number;
  weight: number;
}

const SAME_MODULE = 6;
const HEAVY_WORK = 4;
const PINNED = 1e6;
/** A box is matched by its first few nodes, and a node by its first few counterparts. */
const MOST_NODES = 4;
const MOST_COUNTERPARTS = 24;

/** `pinned` has, for each pane, a box that must be level with the others, whatever else then cannot be. */
export function lineUp(model: Model, panes: Placed[], pinned: (Item | undefined)[] = []): Scene[] {
  const order = model.lineage().flatMap((stage) => panes.filter(({ diagram }) => diagram.stage === stage));
  const rows = new Map(panes.map((pane) => [pane, new Map<number, Row>()]));
  order.forEach((pane, i) => {
    if (!i) return;
    const above = model.ancestors(pane.diagram.stage);
    const reference =
      order.slice(0, i).findLast(({ diagram }) => above.includes(diagram.stage)) ?? order[i - 1];
    const pairs = pairsBetween(model, reference, pane);
    const [theirs, mine] = [reference, pane].map((own) => pinned[panes.indexOf(own)]);
    if (theirs && mine) pairs.push({ reference: theirs.y, own: mine.y, weight: PINNED });
    for (const pair of heaviestChain(pairs)) {
      const row = cached(rows.get(reference) as Map<number, Row>, pair.reference, newRow);
      rows.get(pane)?.set(pair.own, row);
    }
  });
  const gaps = placeRows([...rows.values()]);
  const heights = panes.map(({ scene }, i) => scene.height + (gaps[i].at(-1)?.shift ?? 0));
  return panes.map(({ scene }, i) => scene.stretched(gaps[i], Math.max(...heights)));
}

function pairsBetween(model: Model, reference: Placed, { diagram, scene }: Placed): Pair[] {
  const { stage, flow } = diagram;
  const links = model.links(stage, reference.diagram.stage);
  const theirs = reference.diagram;
  const pairs: Pair[] = [];
  const pair = (item: Item, other: Item | undefined, weight: number) => {
    if (other) pairs.push({ reference: other.y, own: item.y, weight });
  };
  const ends = groupBy(reference.scene.items, (item) => item.kind);
  for (const item of scene.items) {
    if (item.kind === "stub") continue;
    if (item.kind === "input" || item.kind === "output") {
      pair(item, ends.get(item.kind)?.shift(), 1);
      continue;
    }
    if (item.kind === "group") {
      const { key, part } = item.group;
      const twin = theirs.groupsOf(key).find((other) => other.part?.join() === part?.join());
      if (twin) pair(item, reference.scene.itemOf(twin), SAME_MODULE);
      if (twin || isOpen(item)) continue;
    }
    const nodes = item.kind === "group" ? item.group.vertices.slice(0, MOST_NODES) : [item.vertex];
    const weights = new Map<Item | undefined, number>();
    for (const node of nodes.filter((own) => flow.isNode(own))) {
      const drawn = links.counterparts(node).filter((other) => theirs.flow.draws(other));
      for (const other of drawn.slice(0, MOST_COUNTERPARTS)) {
        const box = reference.scene.itemOf(other);
        const atHome = stage.moduleOf(node) === theirs.stage.moduleOf(other);
        const weight = stage.isHeavy(node) && theirs.stage.isHeavy(other) ? HEAVY_WORK : atHome ? 2 : 1;
        weights.set(box, Math.max(weight, weights.get(box) ?? 0));
      }
    }
    for (const [box, weight] of weights) pair(item, box, weight);
  }
  return pairs;
}

interface Chain {
  pair: Pair;
  weight: number;
  before: Chain | undefined;
}

/** The heaviest pairs that run down both panes. Of equal choices it takes the highest rows. */
function heaviestChain(given: Pair[]): Pair[] {
  const merged = new Map<string, Pair>();
  for (const pair of given)
    cached(merged, `${pair.reference} ${pair.own}`, () => ({ ...pair, weight: 0 })).weight += pair.weight;
  // Within one reference row the lowest comes first, so that a chain cannot take two of them.
  const pairs = [...merged.values()].sort((a, b) => a.reference - b.reference || b.own - a.own);
  const tops = [...new Set(pairs.map(({ own }) => own))].sort((a, b) => a - b);
  const rank = new Map(tops.map((top, i) => [top, i]));
  const better = (a: Chain | undefined, b: Chain | undefined) => {
    if (!a || !b) return a ?? b;
    return (b.weight - a.weight || a.pair.reference + a.pair.own - b.pair.reference - b.pair.own) > 0 ? b : a;
  };
  const tree = new Array<Chain | undefined>(tops.length + 1); // a Fenwick tree of the best chain above a row
  const bestAbove = (position: number) => {
    let best: Chain | undefined;
    for (let i = position; i > 0; i -= i & -i) best = better(best, tree[i]);
    return best;
  };
  for (const pair of pairs) {
    const position = rank.get(pair.own) as number;
    const before = bestAbove(position);
    const chain = { pair, before, weight: pair.weight + (before?.weight ?? 0) };
    for (let i = position + 1; i <= tops.length; i += i & -i) tree[i] = better(tree[i], chain);
  }
  const chosen: Pair[] = [];
  for (let chain = bestAbove(tops.length); chain; chain = chain.before) chosen.push(chain.pair);
  return chosen;
}

/** Rows of several panes that are to stand at one height. */
interface Row {
  y: number;
  /** The rows that come next in some pane, each at least this far below. */
  below: [row: Row, distance: number][];
  waiting: number;
}

const newRow = (): Row => ({ y: 0, below: [], waiting: 0 });

/** Puts each row as high as the rows above it allow, and gives the space that each pane must add. */
function placeRows(panes: Map<number, Row>[]): Gap[][] {
  const columns = panes.map((rows) => [...rows].sort(([a], [b]) => a - b));
  for (const column of columns) {
    column.forEach(([top, row], i) => {
      row.y = Math.max(row.y, top);
      if (!i) return;
      column[i - 1][1].below.push([row, top - column[i - 1][0]]);
      row.waiting++;
    });
  }
  const ready = new Set(columns.flatMap((column) => (column[0]?.[1].waiting === 0 ? column[0][1] : [])));
  for (const row of ready) {
    for (const [next, distance] of row.below) {
      next.y = Math.max(next.y, row.y + distance);
      if (--next.waiting === 0) ready.add(next);
    }
  }
  return columns.map((column) => column.map(([from, row]) => ({ from, shift: row.y - from })));
}
