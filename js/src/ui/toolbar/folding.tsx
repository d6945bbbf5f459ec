/** The Show menu: how far modules are open, and which nodes get a box. */
import { deepest, openToDepth } from "../../model/opening";
import type { Store } from "../../state/store";
import { Check } from "../controls";

const MOST_DEPTHS = 6;

export function Folding({ store }: { store: Store }) {
  const { panes, options } = store;
  const openTo = (depth: number) => store.update({ open: [...openToDepth(panes, depth)] });
  const depths = Array.from({ length: Math.min(MOST_DEPTHS, deepest(panes)) }, (_, i) => i + 1);
  return (
    <>
      {depths.length > 0 && (
        <>
          <h3>Open modules to depth</h3>
          <div class="segments">
            <button type="button" aria-label="Collapse all" onClick={() => openTo(0)}>
              None
            </button>
            {depths.map((depth) => (
              <button
                key={depth}
                type="button"
                aria-label={`Open to depth ${depth}`}
                onClick={() => openTo(depth)}
              >
                {depth}
              </button>
            ))}
            <button type="button" aria-label="Expand all" onClick={() => openTo(Infinity)}>
              All
            </button>
          </div>
        </>
      )}
      <h3>Also draw</h3>
      <Check
        label="Shape arithmetic"
        checked={options.show_shapes}
        onChange={(on) => store.update({ show_shapes: on })}
      />
      <Check
        label="Constants and weight preparation"
        checked={options.show_constants}
        onChange={(on) => store.update({ show_constants: on })}
      />
    </>
  );
}
