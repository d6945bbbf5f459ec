/** The model's code with each line's time in the margin, as a line profiler shows it. */
import { Fragment, type VNode } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { fillOf, type Theme } from "../../draw/theme";
import { withOverhead } from "../../model/account";
import { clamp, least, sum } from "../../model/collections";
import { PLAIN, textWidth } from "../../model/fonts";
import { formatBytes, formatCost, formatShare, formatTime } from "../../model/format";
import { type NodeRef, refs } from "../../model/model";
import { shadeOf } from "../../model/palette";
import type { SourceLine, UsageColumn } from "../../payload";
import type { Store } from "../../state/store";
import { Python } from "./python";
import { onRowKey, reveal } from "./rows";

const EMPTY =
  "No source lines are here. A .pt2 file and an ONNX file exported with dynamo=True record them, and source_lines=False leaves them out.";

const USAGE: Record<UsageColumn, { title: string; hint: string; format: (value: number) => string }> = {
  python: { title: "in Python", hint: "the line's own time outside operators", format: formatTime },
  allocated: {
    title: "allocated",
    hint: "all tensors that the line made, freed or not",
    format: formatBytes,
  },
  peak: { title: "at peak", hint: "what the line held when the most memory was in use", format: formatBytes },
};

const columnWidth = (title: string) => ({ width: `${clamp(textWidth(title, PLAIN) + 4, 56, 100)}px` });

/** The nodes behind a line, in the first stage that has any. */
function nodesOf({ model, timed }: Store, line: SourceLine): NodeRef[] {
  const stacks = new Set<number | null>(line.stacks);
  for (const stage of model.lineage()) {
    const nodes = stage.nodesWhere((node) => stacks.has(stage.data.nodes.stack[node]));
    if (nodes.length)
      return timed && stage === model.root ? withOverhead(model, timed, nodes) : refs(stage, nodes);
  }
  return [];
}

/** The stack traces of the selection, from the first stage that has any. */
function stacksOf({ model, selection }: Store): Set<number> {
  const traced = model
    .lineage()
    .map((stage) => [...selection.lit[stage.index]].flatMap((node) => stage.data.nodes.stack[node] ?? []));
  return new Set(traced.find((own) => own.length));
}

export function Source({ store, theme }: { store: Store; theme: Theme }) {
  const { model, selection } = store;
  const { listing, profiles, stacks, usage } = model.payload;
  const extras = (usage?.columns ?? []).map((column) => USAGE[column]);
  // They stand next to the time of the stage that they are of.
  const withExtras = (times: VNode[], more: VNode[]) => {
    const after = usage ? usage.profile + 1 : 0;
    return [...times.slice(0, after), ...more, ...times.slice(after)];
  };
  const panel = useRef<HTMLDivElement>(null);
  const picked = useRef(false);
  const lines = useMemo(() => listing.flatMap((file) => file.lines), [listing]);
  // Each column has its own scale, so that a fast build shows its own slow lines too.
  const slowest = useMemo(
    () => profiles.map((_, i) => lines.reduce((most, line) => Math.max(most, line.ownMs[i]), 0)),
    [lines],
  );
  const selected = useMemo(() => stacksOf(store), [selection]);
  const locations = new Set([...selected].map((stack) => stacks[stack][2]));
  const unplaced = profiles.map(({ totalMs }, i) =>
    Math.max(0, totalMs - sum(lines, (line) => line.ownMs[i])),
  );
  const hottest = useMemo(
    () => least(lines, (line) => -sum(line.ownMs.keys(), (i) => line.ownMs[i] / (slowest[i] || 1))),
    [lines],
  );

  useLayoutEffect(() => {
    if (!picked.current) reveal(panel.current as HTMLElement, !selection.refs.length && profiles.length > 0);
    picked.current = false;
  }, [selection]);

  const pick = (line: SourceLine, event: { shiftKey: boolean }) => {
    picked.current = true;
    store.pick(nodesOf(store, line), event);
  };
  const time = (line: SourceLine, i: number) => {
    const [own, called] = [line.ownMs[i], line.calledMs[i]];
    const ms = own + called;
    const split = called
      ? `: ${formatCost(profiles[i], own)} on this line, and ${formatCost(profiles[i], called)} in the code that it calls`
      : "";
    return (
      <td
        key={i}
        class={`number ${called ? "calls" : ""}`}
        style={own ? { background: fillOf(shadeOf(own / slowest[i]), theme) } : undefined}
        title={
          ms
            ? `${formatShare(profiles[i], ms) || formatCost(profiles[i], ms)} of ${model.stages[profiles[i].stage].title}${split}`
            : undefined
        }
      >
        {ms > 0 && formatCost(profiles[i], ms)}
      </td>
    );
  };
  const firstLive = lines.find((line) => line.stacks.length);
  const row = (file: string, line: SourceLine, before: SourceLine | undefined) => {
    const live = line.stacks.length > 0;
    const jumps = before && line.number > before.number + 1;
    return (
      <tr
        key={line.number}
        class={[
          live && "live",
          jumps && "jump",
          line === hottest && "hottest",
          line.stacks.some((stack) => selected.has(stack)) && "reached",
        ]
          .filter(Boolean)
          .join(" ")}
        tabIndex={live ? (line === firstLive ? 0 : -1) : undefined}
        aria-current={locations.has(`${file}:${line.number}`)}
        onClick={live ? (event) => pick(line, event) : undefined}
        onKeyDown={(event) => onRowKey(event, () => pick(line, event))}
      >
        {withExtras(
          profiles.map((_, i) => time(line, i)),
          extras.map(({ title, format }, i) => (
            <td key={title} class="number muted">
              {line.usage[i] > 0 && format(line.usage[i])}
            </td>
          )),
        )}
        <td class="line muted">{line.number}</td>
        <td class="code" title={line.code}>
          {!line.whole && line.function !== before?.function && <small class="muted">{line.function}</small>}
          <Python code={line.code} />
        </td>
      </tr>
    );
  };
  return (
    <>
      <div class="controls">
        {profiles.length > 0 && lines.length > 0 && (
          <span class="key muted">
            A fused layer's time is divided by estimate. <em>Italics</em> include the code called.
          </span>
        )}
      </div>
      <div class="sheet source" role="tabpanel" aria-label="Source" ref={panel}>
        {lines.length ? (
          <table>
            <thead>
              <tr>
                {withExtras(
                  profiles.map(({ stage }) => (
                    <th
                      key={stage}
                      class="number cut"
                      title={model.stages[stage].title}
                      style={columnWidth(model.stages[stage].title)}
                    >
                      {model.stages[stage].title}
                    </th>
                  )),
                  extras.map(({ title, hint }) => (
                    <th
                      key={title}
                      class="number cut"
                      title={`${model.stages[profiles[usage?.profile ?? 0].stage].title}: ${hint}`}
                      style={columnWidth(title)}
                    >
                      {title}
                    </th>
                  )),
                )}
                <th class="line">Line</th>
                <th />
              </tr>
            </thead>
            <tbody>
              {listing.map(({ file, lines: own }) => (
                <Fragment key={file}>
                  <tr class="file">
                    <td colSpan={profiles.length + extras.length + 2} class="cut" title={file}>
                      {file}
                    </td>
                  </tr>
                  {own.map((line, i) => row(file, line, own[i - 1]))}
                </Fragment>
              ))}
              {unplaced.some((ms, i) => ms > 1e-6 * profiles[i].totalMs) && (
                <tr class="jump">
                  {withExtras(
                    unplaced.map((ms, i) => (
                      <td key={i} class="number muted">
                        {ms > 1e-6 * profiles[i].totalMs && formatCost(profiles[i], ms)}
                      </td>
                    )),
                    extras.map(({ title }) => <td key={title} />),
                  )}
                  <td />
                  <td class="muted">On no known line</td>
                </tr>
              )}
            </tbody>
          </table>
        ) : (
          <p class="empty muted">{EMPTY}</p>
        )}
      </div>
    </>
  );
}
