/** The tabs under the graphs. */
import { useMemo } from "preact/hooks";
import type { Theme } from "../../draw/theme";
import { sum } from "../../model/collections";
import { formatCount } from "../../model/format";
import { unmatchedRows } from "../../model/unmatched";
import type { Store } from "../../state/store";
import { Charts } from "../charts/charts";
import { Compare } from "./compare";
import { Findings } from "./findings";
import { Hotspots } from "./hotspots";
import { Source } from "./source";
import { Unmatched } from "./unmatched";
import { Versions } from "./versions";

export function Tables({ store, theme }: { store: Store; theme: Theme }) {
  const { model } = store;
  const { tab } = store.options;
  const unmatched = useMemo(() => unmatchedRows(model), [model]);
  const Listing = model.payload.changes.length ? Versions : Source;
  // stagemap/view/state.py lists the same names.
  const counts = {
    Hotspots: 0,
    Source: 0,
    Charts: 0,
    Findings: model.payload.findings.length,
    Compare: 0,
    Unmatched: sum(unmatched, (row) => row.nodes.length),
  };
  return (
    <div class="tables">
      <div class="tabs" role="tablist">
        {Object.entries(counts).map(([name, count]) => (
          <button
            key={name}
            type="button"
            role="tab"
            aria-selected={name === tab}
            onClick={() => store.update({ tab: name })}
          >
            {name}
            {count > 0 && <small aria-hidden="true">{formatCount(count)}</small>}
          </button>
        ))}
      </div>
      {tab === "Hotspots" && <Hotspots store={store} />}
      {tab === "Source" && <Listing store={store} theme={theme} />}
      {tab === "Charts" && <Charts store={store} />}
      {tab === "Findings" && <Findings store={store} />}
      {tab === "Compare" && <Compare store={store} />}
      {tab === "Unmatched" && <Unmatched store={store} rows={unmatched} />}
    </div>
  );
}
