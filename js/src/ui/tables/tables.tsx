/** The tabs under the graphs. */

import { useMemo, useState } from "preact/hooks";
import { sum } from "../../model/collections";
import { formatCount } from "../../model/format";
import { unmatchedRows } from "../../model/unmatched";
import type { Store } from "../../store";
import { Compare } from "./compare";
import { Findings } from "./findings";
import { Hotspots } from "./hotspots";
import { Unmatched } from "./unmatched";

export function Tables({ store }: { store: Store }) {
  const { model } = store;
  const { profiles, findings } = model.payload;
  const unmatched = useMemo(() => unmatchedRows(model), [model]);
  const [chosen, setChosen] = useState<string>();
  const tab = chosen ?? (profiles.length ? "Hotspots" : findings.length ? "Findings" : "Unmatched");
  const counts = {
    Hotspots: 0,
    Findings: findings.length,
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
            onClick={() => setChosen(name)}
          >
            {name}
            {count > 0 && <small aria-hidden="true">{formatCount(count)}</small>}
          </button>
        ))}
      </div>
      {tab === "Hotspots" && <Hotspots store={store} />}
      {tab === "Findings" && <Findings store={store} />}
      {tab === "Compare" && <Compare store={store} />}
      {tab === "Unmatched" && <Unmatched store={store} rows={unmatched} />}
    </div>
  );
}
