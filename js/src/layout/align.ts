/** Chooses the segments that are drawn vertical. */
import type { Segment, Vertex } from "./layers";

/** The path through the most boxes. Keeping it straight stops a deep graph from drifting sideways. */
export function findSpine(layers: Vertex[][]): Set<Segment> {
  const via: (Segment | undefined)[][] = [];
  let above: number[] = [];
  let end = layers[0][0];
  let longest = 0;
  for (const layer of layers) {
    const steps: (Segment | undefined)[] = [];
    above = layer.map((vertex, i) => {
      let score = 0;
      for (const segment of vertex.up) {
        if (above[segment.upper.position] <= score) continue;
        score = above[segment.upper.position];
        steps[i] = segment;
      }
      // Among equal branches, the middle one wins.
      score += 1 + vertex.height - Math.abs(i - (layer.length - 1.1) / 2) / layer.length;
      if (score > longest) [longest, end] = [score, vertex];
      return score;
    });
    via.push(steps);
  }
  const spine = new Set<Segment>();
  for (let s = via[end.rank][end.position]; s; s = via[s.upper.rank][s.upper.position]) spine.add(s);
  return spine;
}

interface Chain {
  segment: Segment;
  weight: number;
  rest: Chain | undefined;
}

/** The heaviest set of segments below a layer that neither cross nor share a vertex. */
export function straightSegments(layer: Vertex[], below: number, spine: Set<Segment>): Segment[] {
  const tree = new Array<Chain | undefined>(below + 1); // Fenwick tree of the best chain up to a position
  const bestBefore = (position: number) => {
    let best: Chain | undefined;
    for (let i = position; i > 0; i -= i & -i) best = heavier(best, tree[i]);
    return best;
  };
  for (const vertex of layer) {
    const chains = vertex.down.map((segment) => {
      const rest = bestBefore(segment.lower.position);
      return { segment, rest, weight: (rest?.weight ?? 0) + (spine.has(segment) ? 1e9 : weigh(segment)) };
    });
    for (const chain of chains) {
      for (let i = chain.segment.lower.position + 1; i <= below; i += i & -i)
        tree[i] = heavier(tree[i], chain);
    }
  }
  const chosen: Segment[] = [];
  for (let chain = bestBefore(below); chain; chain = chain.rest) chosen.push(chain.segment);
  return chosen;
}

function heavier(a: Chain | undefined, b: Chain | undefined): Chain | undefined {
  return b && (!a || b.weight > a.weight) ? b : a;
}

function weigh({ upper, lower }: Segment): number {
  const alone = +(upper.down.length === 1) + +(lower.up.length === 1);
  if (upper.real !== lower.real) return 1 + alone;
  return (upper.real ? 4 : 8) + alone;
}
