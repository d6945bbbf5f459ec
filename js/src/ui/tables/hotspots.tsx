import { useMemo, useState } from "preact/hooks";
import { formatCost, formatShare } from "../../model/format";
import {
  describeSpot,
  GROUPINGS,
  isEstimate,
  type Spot,
  spotsOf,
  tellingGrouping,
  usefulGroupings,
} from "../../model/hotspots";
import type { Grouping } from "../../payload";
import type { Store } from "../../state/store";
import { Choice, IconButton } from "../controls";
import { BuildChoice, NO_TIMINGS, OverheadKey } from "./builds";
import { percentWidth, Sheet } from "./sheet";

const OFFERED: Grouping[] = ["module", "layer", "location", "role", "class", "op", "precision"];
/** A module with this much of the time starts open, or the table would have one row that matters. */
const DOMINANT = 0.6;

export function Hotspots({ store }: { store: Store }) {
  const { model, timed } = store;
  const [wanted, setWanted] = useState<Grouping>();
  const [folds, setFolds] = useState(new Map<string, boolean>());
  const groupings = timed ? usefulGroupings([timed], OFFERED) : [];
  const by = groupings.find((own) => own === wanted) ?? tellingGrouping(timed ? [timed] : [], groupings);
  const spots = useMemo(() => (timed ? spotsOf(model, timed, by) : []), [timed, by]);

  const total = timed?.totalMs ?? 0;
  const isOpen = (spot: Spot) => folds.get(spot.key) ?? spot.ms > DOMINANT * total;
  const fold = (spot: Spot, open = !isOpen(spot)) => setFolds(new Map(folds).set(spot.key, open));
  const listed = (some: Spot[]): Spot[] =>
    some.flatMap((spot) => [spot, ...(isOpen(spot) ? listed(spot.children) : [])]);
  const nested = spots.some((spot) => spot.children.length);

  const controls = timed && (
    <>
      {spots.some((spot) => spot.overheadMs) && <OverheadKey />}
      <BuildChoice store={store} />
      <Choice
        label="Group by"
        value={by}
        options={groupings.map((own) => [own, GROUPINGS[own]])}
        onChange={setWanted}
      />
    </>
  );
  const cells = (spot: Spot) => (
    <>
      <td
        class="cut"
        style={{ paddingLeft: `${(nested ? 6 : 14) + 14 * spot.depth}px` }}
        title={`${spot.key} ${spot.note}`}
      >
        {spot.children.length ? (
          <IconButton
            icon={isOpen(spot) ? "down" : "right"}
            label={`${isOpen(spot) ? "Close" : "Open"} ${spot.key}`}
            onClick={(event) => {
              event.stopPropagation();
              fold(spot);
            }}
          />
        ) : (
          nested && <span class="icon" />
        )}
        {spot.title} <span class="muted">{spot.note}</span>
        {spot.uncertainMs > spot.ms / 2 && (
          <i class="doubt" title="Most of this time rests on doubtful links">
            ?
          </i>
        )}
      </td>
      <td class={by === "layer" || by === "location" ? "wide" : "widest"}>
        <div class="bar">
          <i style={percentWidth(spot.ms - spot.overheadMs, spots[0].ms)} />
          <i class="overhead" style={percentWidth(spot.overheadMs, spots[0].ms)} />
        </div>
      </td>
      <td class="number" title={describeSpot(timed, spot)}>
        {formatCost(timed, spot.ms, timed && isEstimate(timed, spot))}
      </td>
      <td class="number short muted">{formatShare(timed, spot.ms)}</td>
    </>
  );
  return (
    <Sheet
      name="Hotspots"
      store={store}
      rows={listed(spots)}
      empty={NO_TIMINGS}
      controls={controls}
      caveats={timed?.gap ? [timed.gap] : []}
      cells={cells}
      nodes={(spot) => spot.nodes()}
      onFold={fold}
    />
  );
}
