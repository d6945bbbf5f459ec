/** Two versions of the code side by side, each line beside the one that it replaced. */
import { Fragment } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { fillOf, type Theme } from "../../draw/theme";
import { least } from "../../model/collections";
import { formatDelta, formatTime } from "../../model/format";
import { refs } from "../../model/model";
import { shadeOf } from "../../model/palette";
import type { CodeChange, LinePair, LineSide } from "../../payload";
import type { Store } from "../../state/store";
import { Choice } from "../controls";
import { Python } from "./python";
import { onRowKey, reveal } from "./rows";

const percent = (ratio: number) => `${ratio < 1 ? "−" : "+"}${Math.abs(100 * (ratio - 1)).toFixed(1)}%`;
const weight = ({ a, b }: LinePair) => (b.ms ?? 0) - (a.ms ?? 0);

function Verdict({ change: { verdict, ratio, interval, differs } }: { change: CodeChange }) {
  return (
    <span class="verdict outcome">
      {differs && (
        <span class="badge differs" title={differs}>
          different outputs
        </span>
      )}
      <span class={`badge ${verdict}`}>{verdict}</span>
      {ratio !== null && <b>{percent(ratio)}</b>}
      <span class="muted">
        {interval ? `${percent(interval[0])} to ${percent(interval[1])}` : "The runs give no interval."}
      </span>
    </span>
  );
}

export function Versions({ store, theme }: { store: Store; theme: Theme }) {
  const { model, selection } = store;
  const { changes } = model.payload;
  const [chosen, choose] = useState(0);
  const change = changes[chosen] ?? changes[0];
  const [before, after] = [model.stages[change.a], model.stages[change.b]];
  const panel = useRef<HTMLDivElement>(null);
  const picked = useRef(false);
  const rows = useMemo(() => change.functions.flatMap((each) => each.rows), [change]);
  // One scale serves both sides, so that a line that got faster also gets paler.
  const slowest = rows.reduce((most, { a, b }) => Math.max(most, a.ms ?? 0, b.ms ?? 0), 0);
  const largest = useMemo(() => least(rows, (row) => -Math.abs(weight(row))), [rows]);
  const isLive = ({ a, b }: LinePair) => a.nodes.length + b.nodes.length > 0;
  const firstLive = rows.find(isLive);

  useLayoutEffect(() => {
    if (!picked.current) reveal(panel.current as HTMLElement, !selection.refs.length);
    picked.current = false;
  }, [selection, change]);

  const pick = ({ a, b }: LinePair, event: { shiftKey: boolean }) => {
    picked.current = true;
    store.pick([...refs(before, a.nodes), ...refs(after, b.nodes)], event);
  };
  const half = ({ line, ms }: LineSide, tint: string, instead?: string) => (
    <>
      <td class="number" style={ms ? { background: fillOf(shadeOf(ms / slowest), theme) } : undefined}>
        {ms !== null && formatTime(ms)}
      </td>
      <td class={`line muted ${line ? tint : ""}`}>{line?.[0]}</td>
      <td class={`code ${line ? tint : instead ? "muted" : "absent"}`} title={line?.[1]}>
        {line?.[1] ? <Python code={line[1]} /> : instead}
        {line && !line[1] && ms !== null && <span class="muted">Its text is not known</span>}
      </td>
    </>
  );
  const row = (pair: LinePair, key: number, instead?: string) => {
    const { a, b, edited, verdict } = pair;
    const live = isLive(pair);
    const lit = a.nodes.some((node) => selection.lit[before.index].has(node));
    return (
      <tr
        key={key}
        class={[live && "live", pair === largest && "hottest"].filter(Boolean).join(" ")}
        tabIndex={live ? (pair === firstLive ? 0 : -1) : undefined}
        aria-current={lit || b.nodes.some((node) => selection.lit[after.index].has(node))}
        onClick={live ? (event) => pick(pair, event) : undefined}
        onKeyDown={(event) => onRowKey(event, () => pick(pair, event))}
      >
        {half(a, edited ? "gone" : "", instead)}
        {half(b, edited ? "added" : "", instead)}
        <td class={`number ${verdict === "same" ? "muted" : ""}`}>{verdict && formatDelta(weight(pair))}</td>
        <td class="verdict">
          {verdict && verdict !== "same" && <span class={`badge ${verdict}`}>{verdict}</span>}
        </td>
      </tr>
    );
  };
  const heads = (title: string) => (
    <>
      <th class="number time">Time</th>
      <th class="line">Line</th>
      <th class="cut" title={title}>
        {title}
      </th>
    </>
  );
  return (
    <>
      <div class="controls">
        {changes.length > 1 && (
          <Choice
            label="Builds"
            value={String(chosen)}
            options={changes.map(({ a, b }, i) => [
              String(i),
              `${model.stages[a].title} → ${model.stages[b].title}`,
            ])}
            onChange={(value) => choose(Number(value))}
          />
        )}
        <Verdict change={change} />
      </div>
      <div class="sheet source versions" role="tabpanel" aria-label="Source" ref={panel}>
        <table>
          <thead>
            <tr>
              {heads(before.title)}
              {heads(after.title)}
              <th class="number time">Change</th>
              <th class="verdict" />
            </tr>
          </thead>
          <tbody>
            {change.functions.map(({ a, b, rows: own }) => (
              <Fragment key={`${a} ${b}`}>
                <tr class="file">
                  <td colSpan={3} class="cut" title={a ?? undefined}>
                    {a}
                  </td>
                  <td colSpan={5} class="cut" title={b ?? undefined}>
                    {b}
                  </td>
                </tr>
                {own.map((pair, i) => row(pair, i))}
              </Fragment>
            ))}
            {change.unplaced && row(change.unplaced, -1, "On no known line")}
          </tbody>
        </table>
      </div>
    </>
  );
}
