/** A layered layout, top to bottom: sizes and edges in, positions and routes out. It knows no model. */
import { findBypasses } from "./bypass";
import { type Box, buildLayers, type Edge, type Segment, type Vertex } from "./layers";
import { orderLayers } from "./order";
import { placeVertices } from "./place";
import { assignRanks } from "./rank";

export type { Box, Edge };

export interface Layout {
  width: number;
  height: number;
  /** The centre of each box. */
  x: number[];
  /** The top of each box. */
  y: number[];
  /** Each edge as x0, y0, x1, y1, ... It moves sideways only between layers, where no box is. */
  routes: number[][];
}

const LAYER_GAP = 20;
const PORT_GAP = 8;
const MAX_EXTRA_GAP = 44;
const BYPASS_GAP = 10;

export function layOut(boxes: Box[], edges: Edge[]): Layout {
  if (!boxes.length) return { width: 0, height: 0, x: [], y: [], routes: [] };
  const ranks = assignRanks(boxes, edges);
  const bypassing = findBypasses(edges, ranks);
  const within = edges.filter((edge) => !bypassing.has(edge));
  const { layers, vertices, arrivals } = buildLayers(boxes, within, ranks);
  orderLayers(layers);
  placeVertices(layers);
  vertices.forEach(spreadArrivals);

  let [left, right] = [Infinity, -Infinity];
  const tops: number[] = [];
  const bottoms: number[] = [];
  layers.forEach((layer, rank) => {
    let [height, slant] = [0, 0];
    for (const vertex of layer) {
      left = Math.min(left, vertex.x - vertex.width / 2);
      right = Math.max(right, vertex.x + vertex.width / 2);
      height = Math.max(height, vertex.height);
      for (const s of vertex.up) slant = Math.max(slant, Math.abs(startOf(s) - vertex.x - s.lowerX));
    }
    const besidePorts = height === 0 || bottoms[rank - 1] === tops[rank - 1];
    const gap = (besidePorts ? PORT_GAP : LAYER_GAP) + Math.min(MAX_EXTRA_GAP, Math.round(slant / 9));
    tops.push(rank ? bottoms[rank - 1] + gap : 0);
    bottoms.push(tops[rank] + height);
  });

  const route = (arrival: Segment): number[] => {
    const points = [arrival.lower.x + arrival.lowerX - left, tops[arrival.lower.rank]];
    for (let s = arrival; ; s = s.upper.up[0]) {
      const x = startOf(s) - left;
      if (x !== points[points.length - 2]) {
        if (s !== arrival) points.push(points[points.length - 2], tops[s.lower.rank]);
        points.push(x, bottoms[s.upper.rank]);
      }
      if (!s.upper.real) continue;
      const y = tops[s.upper.rank] + s.upper.height;
      if (y !== points[points.length - 1]) points.push(x, y);
      return points.map((_, i) => points[points.length - 2 - i + 2 * (i % 2)]); // it was built backwards
    }
  };
  const width = right - left + (bypassing.size ? BYPASS_GAP : 0);
  const bypass = ({ from, to, fromX = 0, toX = 0 }: Edge): number[] => {
    const [{ x, rank, height }, lower] = [vertices[from], vertices[to]];
    const start = [x + fromX - left, tops[rank] + height, x + fromX - left, bottoms[rank]];
    const side = [width, tops[rank + 1], width, bottoms[lower.rank - 1]];
    return [...start, ...side, lower.x + toX - left, tops[lower.rank]];
  };
  let next = 0;
  return {
    width,
    height: bottoms[bottoms.length - 1],
    x: vertices.map((vertex) => vertex.x - left),
    y: vertices.map((vertex) => tops[vertex.rank]),
    routes: edges.map((edge) => (bypassing.has(edge) ? bypass(edge) : route(arrivals[next++]))),
  };
}

const startOf = (s: Segment) => s.upper.x + s.upperX;

/** Gives each edge into a box its own point, on the side it comes from. */
function spreadArrivals(vertex: Vertex): void {
  if (vertex.up.length < 2) return;
  for (const side of [-1, 1]) {
    const away = (s: Segment) => side * (startOf(s) - vertex.x);
    const arrivals = vertex.up.filter((s) => s.free && away(s) > 0).sort((a, b) => away(a) - away(b));
    arrivals.forEach((s, i) => {
      s.lowerX = Math.round((side * vertex.width * (i + 1)) / (2 * arrivals.length + 1.4));
    });
  }
}
