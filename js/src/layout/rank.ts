import type { Box, Edge } from "./layers";

/** A box with one input that would wait more layers than this for its reader moves down to it. */
const MAX_SLACK = 16;

/**
 * The layer of each box. The main flow sits as high as it can, which puts parallel branches side by
 * side. Side inputs sink to their readers.
 */
export function assignRanks(boxes: Box[], edges: Edge[]): Int32Array {
  const count = boxes.length;
  const sources: number[][] = boxes.map(() => []);
  const targets: number[][] = boxes.map(() => []);
  for (const { from, to } of edges) {
    sources[to].push(from);
    targets[from].push(to);
  }
  const top = boxes.some((box) => box.pin === "top") ? 1 : 0;
  const ranks = Int32Array.from(boxes, (box) => (box.pin === "top" ? 0 : top));
  const pushDown = () => {
    for (let v = 0; v < count; v++) for (const u of sources[v]) ranks[v] = Math.max(ranks[v], ranks[u] + 1);
  };
  pushDown();

  // The main flow is whatever follows from a port or from the start of the longest path.
  let start = 0;
  for (let v = 0; v < count; v++) if (ranks[v] > ranks[start]) start = v;
  while (sources[start].length) start = sources[start].reduce((a, b) => (ranks[b] > ranks[a] ? b : a));
  const main = new Uint8Array(count);
  for (let v = 0; v < count; v++) {
    main[v] = +(v === start || boxes[v].pin === "top" || sources[v].some((u) => main[u]));
  }

  const feedsMain = Uint8Array.from(main);
  for (let v = count - 1; v >= 0; v--) {
    let latest = Infinity;
    for (const w of targets[v]) if (feedsMain[w]) latest = Math.min(latest, ranks[w] - 1);
    if (latest === Infinity || boxes[v].pin) continue;
    feedsMain[v] = 1;
    if (!main[v] || (sources[v].length === 1 && latest - ranks[v] > MAX_SLACK)) ranks[v] = latest;
  }
  pushDown();

  let last = 0;
  for (let v = 0; v < count; v++) if (boxes[v].pin !== "bottom") last = Math.max(last, ranks[v]);
  for (let v = 0; v < count; v++) if (boxes[v].pin === "bottom") ranks[v] = last + 1;
  return ranks;
}
