/** The panel that follows the selection through every stage. */
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { distinct, sum } from "../../model/collections";
import { counted, formatNumber, formatPercent, formatTime } from "../../model/format";
import type { NodeRef } from "../../model/model";
import type { ProfileData } from "../../payload";
import type { Store } from "../../store";
import type { View } from "../../view";
import { Badge, breakable, IconButton } from "../controls";
import { Chain } from "./chain";
import { NodeFacts } from "./node";
import { Overview } from "./overview";
import { Source } from "./source";
import { Boundary } from "./tensors";

export function Details({ store, view }: { store: Store; view: View }) {
  const element = useRef<HTMLElement>(null);
  const { selection } = store;
  const [copied, setCopied] = useState<NodeRef[]>();
  useLayoutEffect(() => element.current?.scrollTo(0, 0), [selection]);
  const copy = () =>
    view.run("Copying", async () => {
      if (!navigator.clipboard)
        throw new Error("This browser lets only secure pages copy. Select the text instead.");
      // biome-ignore lint/performance/useDomNodeTextContent: the line breaks are wanted
      await navigator.clipboard.writeText(element.current?.innerText ?? "");
      setCopied(selection);
    });
  const [first] = selection;
  const single = selection.length === 1;
  const kind = single && store.model.kindsOf(first.stage)(first.node);
  const identity = first && `${first.stage.index} ${first.node} ${selection.length}`;
  const source = <Source key={`source ${identity}`} store={store} />;
  return (
    <section class="details" aria-label="Details" ref={element}>
      {first ? (
        <>
          <header>
            <h2>
              {(store.module && breakable(store.module)) ??
                (single ? first.stage.titleOf(first.node) : `${counted(selection.length, "node")} selected`)}
            </h2>
            {kind && <Badge kind={kind} />}
            <IconButton icon={copied === selection ? "done" : "copy"} label="Copy as text" onClick={copy} />
          </header>
          <Summary store={store} />
          {/* In a notebook cell, only the first few lines are in view. */}
          {single && source}
          <Chain key={`chain ${identity}`} store={store} />
          {!single && source}
          {(single || store.module) && <Boundary store={store} />}
          {single && <NodeFacts store={store} {...first} />}
        </>
      ) : (
        <Overview store={store} notes={view.host.notes} />
      )}
    </section>
  );
}

/** Time, precision, annotations and findings. */
function Summary({ store }: { store: Store }) {
  const { model, selection, lit, module } = store;
  const [{ stage, node }] = selection;
  const single = selection.length === 1;
  const { flow } = store.diagram(stage);
  const what = module
    ? [model.classOf(module)]
    : single
      ? [stage.title, stage.data.nodes.precision[node]]
      : [];
  const times = model.payload.profiles.flatMap((profile) => timeIn(store, profile) ?? []);
  const values = model.payload.annotations.flatMap(({ name, numeric, values }) => {
    const value = single ? values[stage.index]?.[node] : undefined;
    return value === undefined ? [] : `${name}: ${numeric ? formatNumber(Number(value)) : value}`;
  });
  const findings = model.payload.findings.filter((finding) =>
    finding.nodes.some((own) => lit[finding.stage].has(own)),
  );
  const several = model.payload.findings.some(({ stage }) => stage !== model.payload.findings[0].stage);
  const buildsWith = (title: string) =>
    distinct(findings.filter((own) => own.title === title).map((own) => model.stages[own.stage].title));
  return (
    <div class="summary">
      <p class="muted">{[...what, ...values].filter(Boolean).join(" · ")}</p>
      {times.map(({ ms, text }) => (
        <p key={text}>
          <b>{formatTime(ms)}</b> <span class="muted">{text}</span>
        </p>
      ))}
      {selection.some((ref) => ref.stage.fallback.has(ref.node)) && (
        <p class="flag">Falls back to the source framework</p>
      )}
      {single && !flow.draws(node) && (
        <p class="muted">
          It has no box of its own.{" "}
          <button
            type="button"
            class="link"
            onClick={() =>
              store.update(flow.isConstant(node) ? { show_constants: true } : { show_shapes: true })
            }
          >
            Draw {flow.isConstant(node) ? "constants" : "shape arithmetic"}
          </button>
        </p>
      )}
      {distinct(findings.map(({ title }) => title)).map((title) => (
        <p key={title} class="flag" title={findings.find((finding) => finding.title === title)?.advice}>
          {title} {several && <span class="muted">{buildsWith(title).join(", ")}</span>}
        </p>
      ))}
    </div>
  );
}

/** A module has its share, as in Hotspots. Nodes have the measured time of the layers that they are in. */
function timeIn({ model, selection, lit, module }: Store, { stage, totalMs, hotspots }: ProfileData) {
  const build = model.stages[stage];
  const shares = hotspots.module.filter(([key]) => module && `${key}.`.startsWith(`${module}.`));
  const layers = [...lit[stage]].filter((layer) => build.timeOf(layer) !== undefined);
  if (!shares.length && !layers.length) return undefined;
  const ms = shares.length ? sum(shares, ([, own]) => own) : sum(layers, (layer) => build.timeOf(layer) ?? 0);
  const elsewhere = !shares.length && selection.some((ref) => ref.stage !== build);
  const where = elsewhere ? `, in ${counted(layers.length, build.noun)}` : "";
  return { ms, text: `${formatPercent(ms, totalMs)} of ${build.title}${where}` };
}
