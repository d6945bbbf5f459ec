/** The graph that a pane draws: a stage's visible nodes, inputs and outputs, made acyclic. */
import { append, distinct, groupBy, sum } from "./collections";
import { CONSTANT, classifyNodes, isHidden, type Shown } from "./hiding";
import type { Stage, Tensor } from "./stage";

export interface Arrow {
  from: number;
  to: number;
  /** Undefined where the file tells only that `to` runs after `from`. */
  tensor: number | undefined;
  /** Part of a cycle: the data flows from `to` up to `from`. */
  reversed: boolean;
}

/** A tensor read at this many depths, this far apart, is drawn as stubs: a mask, a rotary table. */
const HUB_DEPTHS = 6;
const HUB_SPAN = 40;
const HUB_REACH = 4;
/** Layers that edges may pass in all, per vertex, before the longest of them become stubs too. */
const LANE_BUDGET = 8;
const MIN_LANE_BUDGET = 60_000;

/** Vertices are the stage's nodes, then its inputs, then its outputs. */
export class Flow {
  readonly size: number;
  /** The drawn vertices, each after its sources. */
  readonly order: number[];
  readonly position: Int32Array;
  readonly incoming: Arrow[][];
  readonly outgoing: Arrow[][];
  /** The arrows drawn as stubs, by consumer and by producer. */
  readonly stubsInto = new Map<number, Arrow[]>();
  readonly stubsFrom = new Map<number, Arrow[]>();
  readonly hiddenCount: number;
  /** Whether any arrow stands for the order of the list, and not for a tensor. */
  readonly hasOrdering: boolean;
  private readonly kinds: Uint8Array;

  constructor(
    readonly stage: Stage,
    private readonly shown: Shown,
  ) {
    this.size = stage.count + stage.data.inputs.length + stage.data.outputs.length;
    this.kinds = classifyNodes(stage);
    if (this.kinds.every((kind) => isHidden(kind, shown))) this.kinds.fill(0);
    const all = Array.from({ length: this.size }, (_, vertex) => vertex);
    const firstOutput = stage.count + stage.data.inputs.length;
    const listed = [
      ...all.slice(stage.count, firstOutput),
      ...all.slice(0, stage.count),
      ...all.slice(firstOutput),
    ];
    const drawn = listed.filter((vertex) => this.draws(vertex));
    this.hiddenCount = this.size - drawn.length;

    const arrows = this.collectArrows(drawn);
    this.hasOrdering = arrows.some((arrow) => arrow.tensor === undefined);
    this.order = sortVertices(drawn, arrows, this.size);
    this.position = new Int32Array(this.size);
    this.order.forEach((vertex, i) => {
      this.position[vertex] = i;
    });
    for (const arrow of arrows) {
      if (this.position[arrow.from] < this.position[arrow.to]) continue;
      [arrow.from, arrow.to, arrow.reversed] = [arrow.to, arrow.from, true];
    }

    this.incoming = all.map(() => []);
    this.outgoing = all.map(() => []);
    const hubs = this.findHubs(arrows);
    for (const arrow of arrows) {
      if (hubs.has(arrow)) {
        append(this.stubsInto, arrow.to, arrow);
        append(this.stubsFrom, arrow.from, arrow);
      } else {
        this.incoming[arrow.to].push(arrow);
        this.outgoing[arrow.from].push(arrow);
      }
    }
  }

  isNode(vertex: number): boolean {
    return vertex < this.stage.count;
  }

  isInput(vertex: number): boolean {
    return !this.isNode(vertex) && vertex < this.stage.count + this.stage.data.inputs.length;
  }

  draws(vertex: number): boolean {
    return !this.isNode(vertex) || !isHidden(this.kinds[vertex], this.shown);
  }

  isConstant(node: number): boolean {
    return this.kinds[node] === CONSTANT;
  }

  /** The tensor of an input or output vertex. */
  tensorOf(vertex: number): number {
    const { inputs, outputs } = this.stage.data;
    const i = vertex - this.stage.count;
    return inputs[i] ?? outputs[i - inputs.length];
  }

  /** The drawn node that a hidden one is folded into. */
  hostOf(node: number): number | undefined {
    const { stage } = this;
    const seen = new Set([node]);
    for (const next of seen) {
      if (this.draws(next)) return next;
      for (const tensor of stage.data.nodes.outputs[next]) for (const r of stage.readers[tensor]) seen.add(r);
    }
    return stage.data.nodes.inputs[node].flatMap((t) => stage.writers[t]).find((w) => this.draws(w));
  }

  /** The node's main weight: its first of the highest rank. */
  weightOf(node: number): Tensor | undefined {
    let best: Tensor | undefined;
    for (const tensor of this.stage.inputsOf(node)) {
      const folded = this.isConstant(this.stage.writers[tensor.id][0]);
      if ((tensor.role !== "weight" && !folded) || /int64|bool/.test(tensor.dtype ?? "")) continue;
      if ((tensor.shape?.length ?? 0) > (best?.shape?.length ?? 0) && !tensor.value) best = tensor;
    }
    return best;
  }

  private collectArrows(drawn: number[]): Arrow[] {
    const { stage } = this;
    const inputs = new Map(stage.data.inputs.map((tensor, i) => [tensor, stage.count + i]));
    const arrows: Arrow[] = [];
    const touched = new Uint8Array(this.size);
    const fed = new Uint8Array(this.size);
    for (const to of drawn) {
      if (this.isInput(to)) continue;
      for (const tensor of this.isNode(to) ? new Set(stage.data.nodes.inputs[to]) : [this.tensorOf(to)]) {
        // Of several writers, those that run later overwrite the tensor; they do not feed this reader.
        const writers = stage.writers[tensor].filter((writer) => writer !== to);
        const earlier = writers.filter((writer) => writer < to);
        const input = inputs.get(tensor);
        for (const from of earlier.length ? earlier : input === undefined ? writers : [input]) {
          fed[to] ||= +!this.isConstant(from);
          if (!this.draws(from)) continue;
          arrows.push({ from, to, tensor, reversed: false });
          touched[from] = touched[to] = 1;
        }
      }
    }
    // Where the file names no producer, the order of the list is all there is to draw.
    const nodes = drawn.filter((vertex) => this.isNode(vertex));
    nodes.forEach((to, i) => {
      const adrift = !touched[to] || (stage.data.compiled && !fed[to] && !this.readsOnlyWeights(to));
      if (i && adrift) arrows.push({ from: nodes[i - 1], to, tensor: undefined, reversed: false });
    });
    return arrows;
  }

  private readsOnlyWeights(node: number): boolean {
    return this.stage.inputsOf(node).every((t) => t.role === "weight" || this.stage.writers[t.id].length);
  }

  private findHubs(arrows: Arrow[]): Set<Arrow> {
    const depth = new Int32Array(this.size);
    const into = groupBy(arrows, (arrow) => arrow.to);
    for (const vertex of this.order) {
      for (const { from } of into.get(vertex) ?? []) depth[vertex] = Math.max(depth[vertex], depth[from] + 1);
    }
    // Readers go by their distance from the end: each block's copy of a mask is as near the start as any.
    const height = new Int32Array(this.size);
    for (const vertex of this.order.toReversed()) {
      for (const { from } of into.get(vertex) ?? [])
        height[from] = Math.max(height[from], height[vertex] + 1);
    }
    const hubs = new Set<Arrow>();
    const lanes: { span: number; fan: Arrow[] }[] = [];
    const data = arrows.filter((arrow) => arrow.tensor !== undefined && !arrow.reversed);
    for (const [from, fan] of groupBy(data, (arrow) => arrow.from)) {
      if (fan.length === 1 && !into.has(from)) continue; // a side input moves down to its reader
      const heights = distinct(fan.map((arrow) => height[arrow.to])).sort((a, b) => b - a);
      // The first readers keep their edges, which hold the hub in its place.
      const later = fan.filter((arrow) => height[arrow.to] < heights[0] - HUB_REACH);
      const span = fan.reduce((most, arrow) => Math.max(most, depth[arrow.to]), 0) - depth[from];
      if (heights.length >= HUB_DEPTHS && heights[0] - heights[heights.length - 1] >= HUB_SPAN)
        for (const arrow of later) hubs.add(arrow);
      else if (span > 1) lanes.push({ span, fan });
    }
    let excess = sum(lanes, (lane) => lane.span) - Math.max(MIN_LANE_BUDGET, LANE_BUDGET * this.size);
    for (const { span, fan } of excess > 0 ? lanes.sort((a, b) => b.span - a.span) : []) {
      if (excess <= 0) break;
      for (const arrow of fan) if (depth[arrow.to] > depth[arrow.from] + 1) hubs.add(arrow);
      excess -= span;
    }
    return hubs;
  }
}

/** A topological order that follows the list. A cycle is entered at its first listed vertex. */
function sortVertices(listed: number[], arrows: Arrow[], size: number): number[] {
  const waiting = new Int32Array(size);
  const targets = groupBy(arrows, (arrow) => arrow.from);
  for (const { to } of arrows) waiting[to]++;
  const order: number[] = [];
  const passed = new Uint8Array(size);
  const done = new Uint8Array(size);
  const emit = (first: number) => {
    for (const ready = [first]; ready.length; ) {
      const vertex = ready.pop() as number;
      done[vertex] = 1;
      order.push(vertex);
      for (const { to } of targets.get(vertex) ?? []) {
        if (--waiting[to] === 0 && passed[to] && !done[to]) ready.push(to);
      }
    }
  };
  for (const vertex of listed) {
    passed[vertex] = 1;
    if (waiting[vertex] === 0) emit(vertex);
  }
  for (const vertex of listed) if (!done[vertex]) emit(vertex);
  return order;
}
