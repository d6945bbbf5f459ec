/** The nodes that have no counterpart in a neighbouring stage, grouped by why and by what they do. */
import type { Kind } from "../payload";
import { cached, sum } from "./collections";
import type { Model } from "./model";
import type { Stage } from "./stage";

export interface UnmatchedRow {
  stage: Stage;
  other: Stage;
  kind: Kind;
  reason: string | null;
  title: string;
  nodes: number[];
  ms: number;
}

/** The unknown ones come first: they are the gaps in the mapping. */
export function unmatchedRows(model: Model): UnmatchedRow[] {
  const rows = new Map<string, UnmatchedRow>();
  for (const relation of model.payload.relations) {
    const [parent, child] = [model.stages[relation.source], model.stages[relation.target]];
    for (const [source, target, verdict] of relation.rows) {
      if (source !== null && target !== null) continue;
      const [stage, other] = source === null ? [child, parent] : [parent, child];
      const node = (source ?? target) as number;
      if (stage.python.has(node)) continue; // no compiler added or removed it
      const [kind, reason] = relation.verdicts[verdict];
      const title = stage.titleOf(node);
      const key = `${stage.index} ${other.index} ${verdict} ${title}`;
      cached(rows, key, () => ({ stage, other, kind, reason, title, nodes: [], ms: 0 })).nodes.push(node);
    }
  }
  for (const row of rows.values()) row.ms = sum(row.nodes, (node) => row.stage.timeOf(node) ?? 0);
  const known = (row: UnmatchedRow) => +(row.kind !== "unknown");
  return [...rows.values()].sort(
    (a, b) => known(a) - known(b) || b.ms - a.ms || b.nodes.length - a.nodes.length,
  );
}
