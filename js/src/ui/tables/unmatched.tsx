import { counted, formatCost } from "../../model/format";
import { refs } from "../../model/model";
import type { UnmatchedRow } from "../../model/unmatched";
import type { Store } from "../../state/store";
import { Badge } from "../controls";
import { Sheet } from "./sheet";

export function Unmatched({ store, rows }: { store: Store; rows: UnmatchedRow[] }) {
  const cells = ({ stage, other, kind, reason, title, nodes, ms }: UnmatchedRow) => (
    <>
      <td class="kind">
        <Badge kind={kind} />
      </td>
      <td class="cut">
        {title} <span class="muted">in {stage.title}</span>
      </td>
      <td class="cut muted">
        {kind === "unknown" ? `no counterpart found in ${other.title}` : `not in ${other.title}: ${reason}`}
      </td>
      <td class="number">{counted(nodes.length, stage.noun)}</td>
      {store.timed && <td class="number">{ms > 0 && formatCost(stage.profile ?? store.timed, ms)}</td>}
    </>
  );
  const alone = store.model.stages.length === 1;
  return (
    <Sheet
      name="Unmatched"
      store={store}
      rows={rows}
      empty={alone ? "There is one stage, so nothing is mapped." : "Every node has a counterpart."}
      cells={cells}
      nodes={({ stage, nodes }) => refs(stage, nodes)}
    />
  );
}
