import { useMemo, useState } from "preact/hooks";
import { formatPercent, formatTime } from "../../model/format";
import { type Spot, spotsOf, usefulGroupings } from "../../model/hotspots";
import type { Grouping } from "../../payload";
import type { Store } from "../../store";
import { Choice, IconButton } from "../controls";
import { percentWidth, Sheet } from "./sheet";

const GROUPINGS = { module: "by module", layer: "by layer", location: "by source line", op: "by operator" };
/** A module with this much of the time starts open, or the table would have one row that matters. */
const DOMINANT = 0.6;

export function Hotspots({ store }: { store: Store }) {
  const { model, timed } = store;
  const [wanted, setWanted] = useState<Grouping>();
  const [folds, setFolds] = useState(new Map<string, boolean>());
  const groupings = timed ? usefulGroupings(timed) : [];
  const by = groupings.find((own) => own === wanted) ?? groupings[0];
  const spots = useMemo(() => (timed ? spotsOf(model, timed, by) : []), [timed, by]);

  const total = timed?.totalMs ?? 0;
  const isOpen = (spot: Spot) => folds.get(spot.key) ?? spot.ms > DOMINANT * total;
  const fold = (spot: Spot, open: boolean) => setFolds(new Map(folds).set(spot.key, open));
  const listed = (some: Spot[]): Spot[] =>
    some.flatMap((spot) => [spot, ...(isOpen(spot) ? listed(spot.children) : [])]);
  const builds = model.payload.profiles.map(({ stage }) => model.stages[stage]);
  const nested = spots.some((spot) => spot.children.length);

  const controls = timed && (
    <>
      {spots.some((spot) => spot.overheadMs) && (
        <span class="key muted" title="The time of layers that the compiler inserted, such as reformats">
          <i class="overhead" /> overhead
        </span>
      )}
      {builds.length > 1 && (
        <Choice
          label="Build"
          value={model.stages[timed.stage]}
          options={builds.map((stage) => [stage, stage.title])}
          onChange={({ name }) => store.update({ timed: name })}
        />
      )}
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
              fold(spot, !isOpen(spot));
            }}
          />
        ) : (
          nested && <span class="icon" />
        )}
        {spot.title} <span class="muted">{spot.note}</span>
      </td>
      <td class={by === "module" || by === "op" ? "widest" : "wide"}>
        <div class="bar">
          <i style={percentWidth(spot.ms - spot.overheadMs, spots[0].ms)} />
          <i class="overhead" style={percentWidth(spot.overheadMs, spots[0].ms)} />
        </div>
      </td>
      <td class="number">{formatTime(spot.ms)}</td>
      <td class="number short muted">{formatPercent(spot.ms, total)}</td>
    </>
  );
  return (
    <Sheet
      name="Hotspots"
      store={store}
      rows={listed(spots)}
      empty="No stage has timings. Add the profile that trtexec writes with --exportProfile, or one from ONNX Runtime."
      controls={controls}
      cells={cells}
      nodes={(spot) => spot.nodes()}
      onFold={fold}
    />
  );
}
