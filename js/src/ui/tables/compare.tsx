import { useState } from "preact/hooks";
import { formatDelta, formatTime, shortType } from "../../model/format";
import { refs } from "../../model/model";
import type { Comparison, Side } from "../../payload";
import type { Store } from "../../store";
import { Choice } from "../controls";
import { percentWidth, Sheet } from "./sheet";

type Region = Comparison["rows"][number];

export function Compare({ store }: { store: Store }) {
  const { stages, payload } = store.model;
  const { comparisons } = payload;
  const [wanted, setWanted] = useState<Comparison>();
  const timed = comparisons.findLast(({ a, b }) => stages[a].profile && stages[b].profile);
  const pair = comparisons.find((own) => own === wanted) ?? timed ?? comparisons.at(-1);
  const rows = pair?.rows ?? [];
  const [a, b] = [stages[pair?.a ?? 0], stages[pair?.b ?? 0]];
  const reach = rows.reduce((most, row) => Math.max(most, Math.abs(row.deltaMs ?? 0)), 0);

  const side = ({ nodes, precision, ms }: Side) => (
    <td class="number side cut">
      <span class="muted">{nodes.length ? precision?.split(", ").map(shortType).join(", ") : "none"}</span>
      {ms !== null && <span>{formatTime(ms)}</span>}
    </td>
  );
  const cells = ({ region, module, deltaMs, ...sides }: Region) => (
    <>
      <td class="cut" title={`${module ?? ""} ${region}`}>
        {module ?? region} {module && <span class="muted">{region}</span>}
      </td>
      {side(sides.a)}
      {side(sides.b)}
      <td class="delta">
        <div class={`bar ${(deltaMs ?? 0) < 0 ? "faster" : "slower"}`}>
          <i style={percentWidth(Math.abs(deltaMs ?? 0), reach)} />
        </div>
      </td>
      <td class="number">{deltaMs !== null && formatDelta(deltaMs)}</td>
    </>
  );
  const head = (
    <tr>
      <th>Region</th>
      {[a, b].map(({ title, profile }) => (
        <th key={title} class="number side cut">
          {title} {profile && formatTime(profile.totalMs)}
        </th>
      ))}
      <th class="delta" />
      <th class="number">{a.profile && b.profile && formatDelta(b.profile.totalMs - a.profile.totalMs)}</th>
    </tr>
  );
  const options = comparisons.map((own): [Comparison, string] => [
    own,
    `${stages[own.a].title} → ${stages[own.b].title}`,
  ]);
  return (
    <Sheet
      name="Compare"
      store={store}
      rows={rows}
      empty="This sets two builds of one model side by side, such as FP16 and INT8. Add a second build to use it."
      controls={pair && <Choice label="Builds" value={pair} options={options} onChange={setWanted} />}
      head={head}
      cells={cells}
      nodes={(row) => [...refs(a, row.a.nodes), ...refs(b, row.b.nodes)]}
    />
  );
}
