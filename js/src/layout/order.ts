import type { Segment, Vertex } from "./layers";

const SWEEPS = 6;

/** Sorts each layer by its neighbours' mean position, down and up, and keeps the order that crosses least. */
export function orderLayers(layers: Vertex[][]): void {
  let best = layers;
  let fewest = Infinity;
  for (let sweep = 0; sweep < SWEEPS && fewest > 0; sweep++) {
    const down = sweep % 2 === 0;
    for (let i = 1; i < layers.length; i++) sortLayer(layers[down ? i : layers.length - 1 - i], down);
    const crossings = layers.reduce((sum, layer) => sum + countCrossings(layer), 0);
    if (crossings < fewest) {
      fewest = crossings;
      best = layers.map((layer) => layer.slice());
    }
  }
  best.forEach((layer, rank) => {
    layers[rank] = layer;
    renumber(layer);
  });
}

// A port's offset counts as a fraction of a position, so that edges meet a group in its ports' order.
const upperEnd = (s: Segment) => s.upper.position + s.upperX / (s.upper.width + 1);
const lowerEnd = (s: Segment) => s.lower.position + s.lowerX / (s.lower.width + 1);

function sortLayer(layer: Vertex[], down: boolean): void {
  if (layer.length < 2) return;
  const movable: { vertex: Vertex; mean: number }[] = [];
  for (const vertex of layer) {
    const segments = down ? vertex.up : vertex.down;
    let sum = 0;
    for (const segment of segments) sum += down ? upperEnd(segment) : lowerEnd(segment);
    if (segments.length) movable.push({ vertex, mean: sum / segments.length });
  }
  // A vertex without neighbours on that side keeps its place.
  const places = movable.map(({ vertex }) => vertex.position);
  movable.sort((a, b) => a.mean - b.mean);
  movable.forEach(({ vertex }, i) => {
    layer[places[i]] = vertex;
  });
  renumber(layer);
}

function renumber(layer: Vertex[]): void {
  for (let i = 0; i < layer.length; i++) layer[i].position = i;
}

/** The crossings just below a layer, counted as inversions in a Fenwick tree. */
function countCrossings(layer: Vertex[]): number {
  if (layer.length < 2) return 0;
  let size = 0;
  for (const vertex of layer) for (const s of vertex.down) size = Math.max(size, s.lower.position + 1);
  const tree = new Array<number>(size + 1).fill(0);
  let crossings = 0;
  for (const vertex of layer) {
    for (const s of vertex.down) {
      for (let i = size - s.lower.position - 1; i > 0; i -= i & -i) crossings += tree[i];
    }
    for (const s of vertex.down) for (let i = size - s.lower.position; i <= size; i += i & -i) tree[i]++;
  }
  return crossings;
}
