import { findSpine, straightSegments } from "./align";
import type { Segment, Vertex } from "./layers";

const BOX_GAP = 14;
const LANE_GAP = 8;
const ROUNDS = 4;

/** Vertices joined by vertical segments. They move as one. */
interface Column {
  x: number;
  left: Bond[];
  right: Bond[];
  /** Where the slanted segments would have this column: at `column.x + distance`. */
  pulls: Bond[];
  waiting: number;
}

interface Bond {
  column: Column;
  distance: number;
}

/** Sets each vertex's x: columns are packed around the main path, then pulled towards their neighbours. */
export function placeVertices(layers: Vertex[][]): void {
  const spine = findSpine(layers);
  const [columns, grid] = buildColumns(layers, spine);
  const columnOf = (vertex: Vertex) => grid[vertex.rank][vertex.position];

  // Until the end, a vertex's x is its offset within its column.
  for (const layer of layers) {
    layer.forEach((vertex, i) => {
      const column = columnOf(vertex);
      for (const { lower, upperX, lowerX } of vertex.down) {
        const other = columnOf(lower);
        const distance = lower.x + lowerX - vertex.x - upperX;
        if (other === column) continue;
        column.pulls.push({ column: other, distance });
        other.pulls.push({ column, distance: -distance });
      }
      if (i === 0) return;
      const before = layer[i - 1];
      const gap = before.width || vertex.width ? BOX_GAP : LANE_GAP;
      const distance = before.x - vertex.x + (before.width + vertex.width) / 2 + gap;
      column.left.push({ column: columnOf(before), distance });
      columnOf(before).right.push({ column, distance });
      column.waiting++;
    });
  }

  const order = columns.filter((column) => column.waiting === 0);
  for (const column of order) {
    if (column.left.length) column.x = leftLimit(column);
    for (const bond of column.right) if (--bond.column.waiting === 0) order.push(bond.column);
  }
  const backwards = order.slice().reverse();
  const [first] = spine;
  const centre = first && columnOf(first.upper);
  const leftOfSpine = new Set([centre]);
  for (const column of backwards) {
    if (!column.right.some((bond) => leftOfSpine.has(bond.column))) continue;
    leftOfSpine.add(column);
    column.x = rightLimit(column);
  }
  for (let round = 0; round < ROUNDS; round++) {
    for (const column of round % 2 ? backwards : order) if (column !== centre) relax(column);
  }
  for (const layer of layers) for (const vertex of layer) vertex.x += columnOf(vertex).x;
}

function buildColumns(layers: Vertex[][], spine: Set<Segment>): [Column[], Column[][]] {
  const columns: Column[] = [];
  const grid: Column[][] = [];
  layers.forEach((layer, rank) => {
    const row = new Array<Column>(layer.length);
    for (const s of rank ? straightSegments(layers[rank - 1], layer.length, spine) : []) {
      row[s.lower.position] = grid[rank - 1][s.upper.position];
      s.lower.x = s.upper.x + s.upperX - s.lowerX;
    }
    for (let i = 0; i < layer.length; i++) {
      if (row[i]) continue;
      row[i] = { x: 0, left: [], right: [], pulls: [], waiting: 0 };
      columns.push(row[i]);
    }
    grid.push(row);
  });
  return [columns, grid];
}

const leftLimit = (c: Column) => c.left.reduce((x, b) => Math.max(x, b.column.x + b.distance), -Infinity);
const rightLimit = (c: Column) => c.right.reduce((x, b) => Math.min(x, b.column.x - b.distance), Infinity);

function relax(column: Column): void {
  if (!column.pulls.length) return;
  const wanted = column.pulls.reduce((sum, b) => sum + b.column.x + b.distance, 0) / column.pulls.length;
  column.x = Math.max(leftLimit(column), Math.min(rightLimit(column), Math.round(wanted)));
}
