/** The graph that a pane draws: a stage's visible nodes, inputs and outputs, made acyclic. */
import { groupBy } from "./collections";
import { findHubArrows } from "./hubs";
import type { Stage, Tensor } from "./stage";

/** Which of the nodes that do not compute on data get a box. */
export interface Shown {
  shapes: boolean;
  constants: boolean;
}

const [CONSTANT, SHAPE] = [0, 1];

export interface Arrow {
  from: number;
  to: number;
  /** Undefined where the file tells only that `to` runs after `from`. */
  tensor: number | undefined;
  /** Part of a cycle: the data flows from `to` up to `from`. */
  reversed: boolean;
}

/** Vertices are the stage's nodes, then its inputs, then its outputs. */
export class Flow {
  readonly size: number;
  /** The drawn vertices, each after its sources. */
  readonly order: number[];
  readonly position: Int32Array;
  readonly incoming: Arrow[][];
  readonly outgoing: Arrow[][];
  /** The arrows drawn as stubs, by consumer and by producer. */
  readonly stubsInto: Map<number, Arrow[]>;
  readonly stubsFrom: Map<number, Arrow[]>;
  readonly hiddenCount: number;
  /** Whether any arrow stands for the order of the list, and not for a tensor. */
  readonly hasOrdering: boolean;
  private readonly hidden: boolean[];

  constructor(
    readonly stage: Stage,
    shown: Shown,
  ) {
    this.size = stage.count + stage.data.inputs.length + stage.data.outputs.length;
    const hidden = stage.data.nodes.dependence.map((on) =>
      on === CONSTANT ? !shown.constants : on === SHAPE && !shown.shapes,
    );
    this.hidden = hidden.includes(false) ? hidden : [];
    const all = Array.from({ length: this.size }, (_, vertex) => vertex);
    const firstOutput = stage.count + stage.data.inputs.length;
    const listed = [
      ...all.slice(stage.count, firstOutput),
      ...all.slice(0, stage.count),
      ...all.slice(firstOutput),
    ];
    const drawn = listed.filter((vertex) => this.draws(vertex));
    this.hiddenCount = this.size - drawn.length;

    const arrows = stage.data.schedule ? inOrder(drawn) : this.collectArrows(drawn);
    this.hasOrdering = arrows.some((arrow) => arrow.tensor === undefined);
    this.position = new Int32Array(this.size);
    const number = (order: number[]) => {
      for (let i = 0; i < order.length; i++) this.position[order[i]] = i;
      return order;
    };
    const backwards = () => arrows.filter(({ from, to }) => this.position[from] > this.position[to]);
    this.order = number(drawn);
    if (backwards().length) this.order = number(sortVertices(drawn, arrows, this.size));
    for (const arrow of backwards()) [arrow.from, arrow.to, arrow.reversed] = [arrow.to, arrow.from, true];

    this.incoming = all.map(() => []);
    this.outgoing = all.map(() => []);
    for (const arrow of arrows) {
      this.incoming[arrow.to].push(arrow);
      this.outgoing[arrow.from].push(arrow);
    }
    const hubs = findHubArrows(this);
    this.stubsInto = groupBy(hubs, (arrow) => arrow.to);
    this.stubsFrom = groupBy(hubs, (arrow) => arrow.from);
    const kept = (arrow: Arrow) => !hubs.has(arrow);
    for (const to of this.stubsInto.keys()) this.incoming[to] = this.incoming[to].filter(kept);
    for (const from of this.stubsFrom.keys()) this.outgoing[from] = this.outgoing[from].filter(kept);
  }

  isNode(vertex: number): boolean {
    return vertex < this.stage.count;
  }

  isInput(vertex: number): boolean {
    return !this.isNode(vertex) && vertex < this.stage.count + this.stage.data.inputs.length;
  }

  draws(vertex: number): boolean {
    return !this.hidden[vertex];
  }

  isConstant(node: number): boolean {
    return this.stage.data.nodes.dependence[node] === CONSTANT;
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
    if (stage.data.schedule) {
      const next = this.hidden.indexOf(false, node);
      return next < 0 ? this.hidden.lastIndexOf(false) : next;
    }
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
    const { data, writers } = this.stage;
    const isWeight = (id: number) => data.tensors.role[id] === "weight" || this.isConstant(writers[id][0]);
    if (!data.nodes.inputs[node].some(isWeight)) return undefined;
    for (const tensor of this.stage.inputsOf(node)) {
      if (tensor.id === undefined || !isWeight(tensor.id) || /int64|int32|bool/.test(tensor.dtype ?? ""))
        continue;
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
      for (const tensor of this.isNode(to) ? once(stage.data.nodes.inputs[to]) : [this.tensorOf(to)]) {
        // Of several writers, those that run later overwrite the tensor; they do not feed this reader.
        const writers = stage.writers[tensor];
        const overwritten = writers[0] < to;
        const input = overwritten ? undefined : inputs.get(tensor);
        for (const from of input === undefined ? writers : [input]) {
          if (from === to || (overwritten && from > to)) continue;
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
      const unconnected = !touched[to] || (stage.data.compiled && !fed[to] && !this.readsOnlyWeights(to));
      if (i && unconnected) arrows.push({ from: nodes[i - 1], to, tensor: undefined, reversed: false });
    });
    return arrows;
  }

  private readsOnlyWeights(node: number): boolean {
    const { data, writers } = this.stage;
    return data.nodes.inputs[node].every((id) => data.tensors.role[id] === "weight" || writers[id].length);
  }
}

/** A schedule is one column, in the order in which it ran. */
const inOrder = (drawn: number[]): Arrow[] =>
  drawn.slice(1).map((to, i) => ({ from: drawn[i], to, tensor: undefined, reversed: false }));

const once = (tensors: number[]) => (tensors.length > 1 ? new Set(tensors) : tensors);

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
