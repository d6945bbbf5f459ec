/** The layered form of a layout problem: every edge is cut into segments between adjacent layers. */

export interface Box {
  width: number;
  height: number;
  /** A port of the enclosing group, held to its top or bottom border. */
  pin?: "top" | "bottom";
}

/** `from` must be less than `to`. An end without an offset from its box's centre may attach anywhere. */
export interface Edge {
  from: number;
  to: number;
  fromX?: number;
  toX?: number;
}

export interface Vertex {
  width: number;
  height: number;
  /** False for a dummy vertex, which keeps room for a long edge in a layer. A chain of them is a lane. */
  real: boolean;
  rank: number;
  position: number;
  x: number;
  up: Segment[];
  down: Segment[];
}

export interface Segment {
  upper: Vertex;
  lower: Vertex;
  upperX: number;
  lowerX: number;
  /** The lower end may move along the top of its box. */
  free: boolean;
}

export interface Layers {
  layers: Vertex[][];
  /** The vertex of each box. */
  vertices: Vertex[];
  /** The last segment of each edge. */
  arrivals: Segment[];
}

export function buildLayers(boxes: Box[], edges: Edge[], ranks: Int32Array): Layers {
  const layers: Vertex[][] = [];
  const add = (rank: number, width: number, height: number, real: boolean): Vertex => {
    while (layers.length <= rank) layers.push([]);
    const vertex = { width, height, real, rank, position: layers[rank].length, x: 0, up: [], down: [] };
    layers[rank].push(vertex);
    return vertex;
  };
  const join = (upper: Vertex, lower: Vertex, upperX: number, lowerX?: number): Segment => {
    const segment = { upper, lower, upperX, lowerX: lowerX ?? 0, free: lowerX === undefined };
    upper.down.push(segment);
    lower.up.push(segment);
    return segment;
  };
  const vertices = boxes.map((box, i) => add(ranks[i], box.width, box.height, true));

  // All long edges from one point share one lane, so a tensor with many readers costs one line.
  const lanes = new Map<string, Vertex[]>();
  const arrivals = edges.map(({ from, to, fromX = 0, toX }) => {
    const span = ranks[to] - ranks[from];
    if (span === 1) return join(vertices[from], vertices[to], fromX, toX);
    const key = `${from} ${fromX}`;
    const lane = lanes.get(key) ?? [vertices[from]];
    lanes.set(key, lane);
    while (lane.length < span) {
      const next = add(ranks[from] + lane.length, 0, 0, false);
      join(lane[lane.length - 1], next, lane.length === 1 ? fromX : 0, 0);
      lane.push(next);
    }
    return join(lane[span - 1], vertices[to], 0, toX);
  });
  return { layers, vertices, arrivals };
}
