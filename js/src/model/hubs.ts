/** Which edges are drawn as stubs, because as lines they would run the whole length of the graph. */
import { distinct, sum } from "./collections";
import type { Arrow, Flow } from "./flow";

/** A hub is a tensor such as a mask, whose readers lie on this many rows and this many rows apart. */
const HUB_DEPTHS = 6;
const HUB_SPAN = 40;
/** Readers within this many rows of the first keep their edges, so that the hub is drawn beside them. */
const HUB_REACH = 4;
/** Edges may pass this many rows in all, for each vertex. Beyond that, the longest become stubs too. */
const LANE_BUDGET = 8;
const MIN_LANE_BUDGET = 60_000;

export function findHubArrows({ size, order, incoming, outgoing }: Flow): Set<Arrow> {
  const depth = new Int32Array(size);
  for (const vertex of order)
    for (const { to } of outgoing[vertex]) depth[to] = Math.max(depth[to], depth[vertex] + 1);
  // A reader's row is counted from the end. From the start, every reader of an input would be on row 1.
  const height = new Int32Array(size);
  for (const vertex of order.toReversed()) {
    for (const { from } of incoming[vertex]) height[from] = Math.max(height[from], height[vertex] + 1);
  }

  const hubs = new Set<Arrow>();
  const lanes: { span: number; from: number }[] = [];
  const cut = (from: number, test: (to: number) => boolean) => {
    for (const arrow of outgoing[from])
      if (arrow.tensor !== undefined && !arrow.reversed && test(arrow.to)) hubs.add(arrow);
  };
  for (const from of order) {
    const fan = outgoing[from];
    if (fan.length === 1 && !incoming[from].length) continue; // a side input moves down to its reader
    const heights =
      fan.length < HUB_DEPTHS ? undefined : distinct(fan.map(({ to }) => height[to])).sort((a, b) => b - a);
    if (heights && heights.length >= HUB_DEPTHS && heights[0] - heights[heights.length - 1] >= HUB_SPAN) {
      cut(from, (to) => height[to] < heights[0] - HUB_REACH);
    } else {
      const span = fan.reduce((most, { to }) => Math.max(most, depth[to] - depth[from]), 0);
      if (span > 1) lanes.push({ span, from });
    }
  }
  let excess = sum(lanes, (lane) => lane.span) - Math.max(MIN_LANE_BUDGET, LANE_BUDGET * size);
  for (const { span, from } of excess > 0 ? lanes.sort((a, b) => b.span - a.span) : []) {
    if (excess <= 0) break;
    cut(from, (to) => depth[to] > depth[from] + 1);
    excess -= span;
  }
  return hubs;
}
