import { formatPercent, formatTime } from "../../model/format";
import { refs } from "../../model/model";
import type { Finding } from "../../payload";
import type { Store } from "../../state/store";
import { Sheet } from "./sheet";

export function Findings({ store }: { store: Store }) {
  const { stages, payload } = store.model;
  const several = payload.findings.some(({ stage }) => stage !== payload.findings[0].stage);
  // The last build is the one in question. The others are what it is measured against.
  const rows = payload.findings.toSorted((a, b) => b.stage - a.stage);
  const cells = ({ title, stage, evidence, advice, ms, percent }: Finding) => (
    <>
      <td>
        <b>{title}</b> {several && <span class="badge">{stages[stage].title}</span>}
        <p class="muted">{evidence}</p>
        <p>{advice}</p>
      </td>
      {store.timed && <td class="number">{ms !== null && formatTime(ms)}</td>}
      {store.timed && <td class="number short muted">{percent !== null && formatPercent(percent, 100)}</td>}
    </>
  );
  return (
    <Sheet
      name="Findings"
      store={store}
      rows={rows}
      empty="No findings. The rules look at compiled, optimised and timed stages."
      cells={cells}
      nodes={({ stage, nodes }) => refs(stages[stage], nodes)}
    />
  );
}
