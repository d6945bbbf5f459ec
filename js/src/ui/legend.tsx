import { fillOf, type Theme } from "../draw/theme";
import type { Store } from "../store";

const NOTHING = new Map([
  ["time", "No stage has timings. Add a profile to see them."],
  ["differences", "No differences to show."],
  ["precision", "The files record no precision."],
]);

export function Legend({ store, theme }: { store: Store; theme: Theme }) {
  const { name, legend } = store.coloring;
  const timed = store.timed && store.model.stages[store.timed.stage];
  const estimates =
    timed && store.panes.some(({ stage }) => !stage.profile && store.timed?.times[stage.index]);
  return (
    <section class="legend" aria-label="Legend">
      {"ramp" in legend ? (
        <>
          <span>
            {legend.low}
            <i
              class="ramp"
              style={{
                background: `linear-gradient(90deg, ${legend.ramp.map((tint) => fillOf(tint, theme))})`,
              }}
            />
            {legend.high}
          </span>
          <span class="note cut" title={legend.note}>
            {legend.note}
          </span>
        </>
      ) : legend.swatches.length ? (
        legend.swatches.map((swatch) => (
          <span key={swatch.name}>
            <i style={{ background: fillOf(swatch, theme), borderColor: swatch.hue }} />
            {swatch.name}
          </span>
        ))
      ) : (
        <span>{NOTHING.get(name)}</span>
      )}
      {store.panes.some(({ stage }) => stage.fallback.size) && <span>↩ falls back to the framework</span>}
      {store.panes.some(({ flow }) => flow.hasOrdering) && (
        <span title="The file names no tensor between them">⋯ runs next</span>
      )}
      {estimates && <span class="last">≈ estimated share of the time in {timed.title}</span>}
    </section>
  );
}
