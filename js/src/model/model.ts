import type { Kind, Payload, Relation, Row, Verdict } from "../payload";
import { cached, distinct, groupBy } from "./collections";
import { Stage } from "./stage";
import { titleOf } from "./titles";

export interface NodeRef {
  stage: Stage;
  node: number;
}

export function refs(stage: Stage, nodes: Iterable<number>): NodeRef[] {
  return Array.from(nodes, (node) => ({ stage, node }));
}

/** A relation seen from one of its two stages. */
export class Links {
  private readonly rows: Map<number | null, Row[]>;

  constructor(
    private readonly relation: Relation,
    private readonly side: 0 | 1,
  ) {
    this.rows = groupBy(relation.rows, (row) => row[side]);
  }

  counterparts(node: number): number[] {
    return (this.rows.get(node) ?? []).flatMap((row) => row[1 - this.side] ?? []);
  }

  /** With `among`, only those of the links that end there. */
  verdicts(node: number, among?: Set<number | null>): Verdict[] {
    const rows = (this.rows.get(node) ?? []).filter((row) => !among || among.has(row[1 - this.side]));
    return rows.map((row) => this.relation.verdicts[row[2]]);
  }
}

/** From the least to the most remarkable. */
const KINDS: Kind[] = ["same", "changed", "regrouped", "split", "fused", "removed", "inserted", "unknown"];

const IDLE = ["view", "cast", "quantize", "shape", "constant", "bookkeeping"];

/** The payload with its look-ups. */
export class Model {
  readonly stages: Stage[];
  private readonly classes: Map<string, string>;
  private readonly views = new Map<string, Links | undefined>();

  constructor(readonly payload: Payload) {
    this.stages = payload.stages.map((data, index) => new Stage(payload, data, index));
    this.classes = new Map(payload.modules.filter((entry): entry is [string, string] => !!entry[1]));
    for (const stage of this.stages) if (stage.data.compiled) this.retitle(stage);
  }

  stage(name: string): Stage | undefined {
    return this.stages.find((stage) => stage.name === name);
  }

  /** A module's class, without its package. */
  classOf(module: string): string | undefined {
    return this.classes.get(module)?.replace(/.*\./, "");
  }

  parentOf(stage: Stage): Stage | undefined {
    return stage.data.parent === null ? undefined : this.stages[stage.data.parent];
  }

  childrenOf(stage: Stage | undefined): Stage[] {
    return this.stages.filter((other) => this.parentOf(other) === stage);
  }

  /** Every stage after its parent. */
  lineage(below?: Stage): Stage[] {
    return this.childrenOf(below).flatMap((stage) => [stage, ...this.lineage(stage)]);
  }

  links(from: Stage, to: Stage): Links | undefined {
    return cached(this.views, `${from.index} ${to.index}`, () => {
      for (const relation of this.payload.relations) {
        if (relation.source === from.index && relation.target === to.index) return new Links(relation, 0);
        if (relation.source === to.index && relation.target === from.index) return new Links(relation, 1);
      }
      return undefined;
    });
  }

  /** What a node was made from, in the first stage of all. */
  sourcesOf(stage: Stage, node: number): number[] {
    return this.links(stage, this.childrenOf(undefined)[0])?.counterparts(node) ?? [];
  }

  /** The selected nodes and their counterparts: one set for each stage. */
  trace(selection: NodeRef[]): Set<number>[] {
    const bySource = groupBy(selection, (ref) => ref.stage);
    return this.stages.map((stage) => {
      const found = [...bySource].flatMap(([source, refs]) => {
        const links = this.links(source, stage);
        return refs.flatMap(({ node }) => (source === stage ? node : (links?.counterparts(node) ?? [])));
      });
      return new Set(found.sort((a, b) => a - b));
    });
  }

  /** The most remarkable thing that happened to a node, coming from its parent stage or going to a child. */
  kindsOf(stage: Stage): (node: number) => Kind | undefined {
    const neighbours = distinct([this.parentOf(stage), ...this.childrenOf(stage)]);
    const steps = neighbours.flatMap((other) => (other && this.links(stage, other)) ?? []);
    return (node) => {
      let rank = -1;
      for (const step of steps)
        for (const [kind] of step.verdicts(node)) rank = Math.max(rank, KINDS.indexOf(kind));
      return KINDS[rank];
    };
  }

  /**
   * Titles a layer by its sources where they say it better: a kernel of a dozen primitives may be just
   * "add + layer_norm", and a file may name only the convolution of a "Conv + Relu".
   */
  private retitle(stage: Stage): void {
    const [parent, [root]] = [this.parentOf(stage), this.childrenOf(undefined)];
    if (!parent) return;
    const isVague = (title: string) => title.endsWith(" more");
    const workIn = (source: Stage, node: number) =>
      (this.links(stage, source)?.counterparts(node) ?? [])
        .filter((other) => !IDLE.includes(source.categoryOf(other)))
        .map((other) => source.titleOf(other));
    stage.titles.forEach((own, node) => {
      const { does } = stage.operationOf(node);
      const incomplete = workIn(parent, node).length > Math.max(1, does.length);
      if (!incomplete && !isVague(own)) return;
      const titles = [parent, root].map((source) => titleOf(workIn(source, node)));
      stage.titles[node] =
        titles.find((title) => title && !isVague(title)) ?? (does.length ? own : titles[0]);
    });
  }
}
