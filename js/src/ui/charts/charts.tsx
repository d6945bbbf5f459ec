/** The Charts tab: all builds side by side, or one build's layers under its roofline. */
import { useState } from "preact/hooks";
import { GROUPINGS, tellingGrouping, usefulGroupings } from "../../model/hotspots";
import type { Grouping } from "../../payload";
import type { Store } from "../../state/store";
import { Choice } from "../controls";
import { BuildChoice, NO_TIMINGS, OverheadKey } from "../tables/builds";
import { Bars } from "./bars";
import { Roofline } from "./roofline";

type Chart = Grouping | "roofline";

export function Charts({ store }: { store: Store }) {
  const { timed } = store;
  const [wanted, setWanted] = useState<Chart>();
  const useful = usefulGroupings(store.model.payload.profiles, ["outline", "role", "location", "op"]);
  const options: [Chart, string][] = useful.map((by) => [by, `Builds ${GROUPINGS[by]}`]);
  options.push(["roofline", "Roofline"]);
  const first: Chart = tellingGrouping(store.model.payload.profiles, useful) ?? "roofline";
  const chart = options.find(([own]) => own === wanted)?.[0] ?? first;
  return (
    <>
      <div class="controls">
        {chart !== "roofline" && store.model.payload.profiles.some(({ overhead }) => overhead.length) && (
          <OverheadKey />
        )}
        {chart === "roofline" && <BuildChoice store={store} />}
        {timed && <Choice label="Chart" value={chart} options={options} onChange={setWanted} />}
      </div>
      <div class="sheet charts" role="tabpanel" aria-label="Charts">
        {!timed ? (
          <p class="empty muted">{NO_TIMINGS}</p>
        ) : chart === "roofline" ? (
          <Roofline store={store} profile={timed} />
        ) : (
          <Bars key={chart} store={store} by={chart} />
        )}
      </div>
    </>
  );
}
