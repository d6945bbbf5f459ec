/** Keeps the layout linear in its input, where many edges each pass many layers, as in an unrolled loop. */
import type { Edge } from "./layers";

/** How many times edges may pass a layer in all: this for a graph of any size, and more for each box. */
const LEAST_BUDGET = 5000;
const BUDGET_PER_BOX = 8;

/** The longest edges, which get no lane of their own and share one line beside the graph. */
export function findBypasses(edges: Edge[], ranks: Int32Array): Set<Edge> {
  const passed = ({ from, to }: Edge) => ranks[to] - ranks[from] - 1;
  const long = edges.filter((edge) => passed(edge) > 0).sort((a, b) => passed(a) - passed(b));
  // Edges from one point share a lane, so only the longest of them costs.
  const lanes = new Map<string, number>();
  let left = LEAST_BUDGET + BUDGET_PER_BOX * ranks.length;
  const first = long.findIndex((edge) => {
    const key = `${edge.from} ${edge.fromX ?? 0}`;
    left -= passed(edge) - (lanes.get(key) ?? 0);
    lanes.set(key, passed(edge));
    return left < 0;
  });
  return new Set(first < 0 ? [] : long.slice(first));
}
