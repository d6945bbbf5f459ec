/** The parts of the difference between two builds. One at a time shows what to try, and its evidence. */
import { useState } from "preact/hooks";
import { formatDelta } from "../../model/format";
import { refs } from "../../model/model";
import type { Cause, Comparison, Explanation } from "../../payload";
import type { Selection } from "../../state/selection";
import type { Store } from "../../state/store";
import { Advice } from "./findings";
import { percentWidth } from "./sheet";

interface Props {
  store: Store;
  pair: Comparison;
  explanation: Explanation;
}

export function Causes({ store, pair, explanation: { headline, causes } }: Props) {
  const { stages } = store.model;
  const [picked, setPicked] = useState<{ cause: Cause; selection: Selection }>();
  const reach = causes.reduce((most, { deltaMs }) => Math.max(most, Math.abs(deltaMs)), 0);
  const pick = (cause: Cause, event: MouseEvent) => {
    store.pick([...refs(stages[pair.b], cause.nodes[1]), ...refs(stages[pair.a], cause.nodes[0])], event);
    setPicked({ cause, selection: store.selection });
  };
  return (
    <section class="causes" aria-label="What explains the difference">
      <p>{headline}</p>
      {causes.map((cause, i) => (
        <div key={i}>
          <button
            type="button"
            aria-expanded={picked?.cause === cause}
            aria-current={picked?.cause === cause && picked.selection === store.selection}
            title={cause.advice || cause.evidence}
            onClick={(event) => pick(cause, event)}
          >
            <span class="cut">{cause.title}</span>
            <span class={`bar ${cause.deltaMs < 0 ? "faster" : "slower"}`}>
              <i style={percentWidth(Math.abs(cause.deltaMs), reach)} />
            </span>
            <span class="number">{formatDelta(cause.deltaMs)}</span>
          </button>
          {picked?.cause === cause && (
            <div class="told">
              {cause.advice && <Advice advice={cause.advice} />}
              <p class="muted">{cause.evidence}</p>
            </div>
          )}
        </div>
      ))}
    </section>
  );
}
