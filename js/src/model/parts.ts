/** Cuts the inside of a group into the parts that become its children. */
import { cached } from "./collections";
import type { Flow } from "./flow";

/**
 * Splits `vertices` by key into parts, each after its sources. Where two keys feed each other, the one
 * that starts first is cut, so that closed boxes never form a cycle.
 */
export function splitLevel(
  flow: Flow,
  vertices: number[],
  keyOf: (vertex: number) => string | number,
  { unit, waiting }: { unit: Int32Array; waiting: Int32Array },
): number[][] {
  const runs = runsOf(vertices, keyOf);
  if (runs) return runs;
  const ids = new Map<string | number, number>();
  for (const vertex of vertices) unit[vertex] = cached(ids, keyOf(vertex), () => ids.size);
  const ready: number[][] = Array.from(ids, () => []);
  const blocked = new Int32Array(ids.size);
  for (const vertex of vertices) {
    waiting[vertex] = 0;
    for (const { from } of flow.incoming[vertex]) {
      if (unit[from] < 0) continue;
      waiting[vertex]++;
      if (unit[from] !== unit[vertex]) blocked[unit[vertex]]++;
    }
    if (waiting[vertex] === 0) ready[unit[vertex]].push(vertex);
  }

  const parts: number[][] = [];
  const queue = [...ids.values()].filter((id) => blocked[id] === 0);
  for (let next = 0, first = 0; first < vertices.length; ) {
    const id = next < queue.length ? queue[next++] : unit[vertices[first]];
    const part = ready[id];
    for (const vertex of part) {
      unit[vertex] = -1;
      for (const { to } of flow.outgoing[vertex]) {
        if (unit[to] < 0) continue;
        if (--waiting[to] === 0) ready[unit[to]].push(to);
        if (unit[to] !== id && --blocked[unit[to]] === 0) queue.push(unit[to]);
      }
    }
    ready[id] = [];
    parts.push(part.sort((a, b) => flow.position[a] - flow.position[b]));
    while (first < vertices.length && unit[vertices[first]] < 0) first++;
  }
  return parts;
}

/** The usual case: the vertices of each key follow one another. */
function runsOf(vertices: number[], keyOf: (vertex: number) => string | number): number[][] | undefined {
  const runs: number[][] = [];
  const seen = new Set<string>();
  let last: string | number | undefined;
  for (const vertex of vertices) {
    const key = keyOf(vertex);
    if (key === last) runs[runs.length - 1].push(vertex);
    else if (typeof key === "string" && seen.size === seen.add(key).size) return undefined;
    else runs.push([vertex]);
    last = key;
  }
  return runs;
}
