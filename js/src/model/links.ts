/** The links between two stages. The payload has those from parent to child, and a path joins them. */
import type { Relation, Row, Verdict } from "../payload";
import { groupBy } from "./collections";

/** A link with less probability than this is drawn as doubtful, as `timings` counts it as uncertain. */
export const SURE = 0.9;

/** One relation, seen from the parent (`down`) or from the child. */
export class Step {
  private readonly rows: Map<number | null, Row[]>;
  private readonly far: 0 | 1;

  constructor(
    private readonly relation: Relation,
    readonly down: boolean,
  ) {
    this.far = down ? 1 : 0;
    this.rows = groupBy(relation.rows, (row) => row[1 - this.far]);
  }

  /** With `among`, only those of the links that end there. */
  verdicts(node: number, among?: Set<number | null>): Verdict[] {
    const rows = (this.rows.get(node) ?? []).filter((row) => !among || among.has(row[this.far]));
    return rows.map((row) => this.relation.verdicts[row[2]]);
  }

  /** Probabilities multiply along a path, and of two paths the likelier counts. An unknown one counts as 1. */
  follow(from: Map<number, number>): Map<number, number> {
    const reached = new Map<number, number>();
    for (const [node, before] of from) {
      for (const row of this.rows.get(node) ?? []) {
        const other = row[this.far];
        const probability = before * (this.relation.verdicts[row[2]][4] ?? 1);
        if (other !== null) reached.set(other, Math.max(probability, reached.get(other) ?? 0));
      }
    }
    return reached;
  }
}

export class Links {
  constructor(private readonly path: Step[]) {}

  /** The counterparts of some nodes, each with the probability of its link. */
  follow(nodes: Iterable<number>): Map<number, number> {
    const start = new Map(Array.from(nodes, (node) => [node, 1]));
    return this.path.reduce((reached, step) => step.follow(reached), start);
  }

  counterparts(node: number): number[] {
    return [...this.follow([node]).keys()];
  }

  /** Why a node has no counterpart: what is known of it at the step where its links end. */
  deadEnd(node: number): { verdicts: Verdict[]; down: boolean } | undefined {
    let reached = new Map([[node, 1]]);
    for (const step of this.path) {
      const next = step.follow(reached);
      if (!next.size)
        return { verdicts: [...reached.keys()].flatMap((own) => step.verdicts(own)), down: step.down };
      reached = next;
    }
    return undefined;
  }
}
