import { fillOf, type Theme } from "../draw/theme";
import { SURE } from "../model/links";
import type { Store } from "../state/store";

const NOTHING = new Map([
  ["time", "No stage has timings. Add a profile to see them."],
  ["differences", "No differences to show."],
  ["precision", "The files record no precision."],
]);

export function Legend({ store, theme }: { store: Store; theme: Theme }) {
  const { name, legend } = store.coloring;
  const timed = store.timed && store.model.stages[store.timed.stage];
  const estimates = timed && store.panes.some(({ stage }) => !stage.profile && stage.shownTimes(store.timed));
  const doubts = store.model.payload.relations.some(({ verdicts }) =>
    verdicts.some((own) => (own[4] ?? 1) < SURE),
  );
  const undrawn = store.stages.filter((stage) => !store.shownStages.includes(stage));
  return (
    <section class="legend" aria-label="Legend">
      {"ramp" in legend ? (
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
      <span class="note cut" title={legend.note}>
        {("ramp" in legend || legend.swatches.length > 0) && legend.note}
      </span>
      {doubts && (
        <span title="The link to its source has a probability under 90%. Details gives the figure.">
          <i class="doubt">?</i>doubtful link
        </span>
      )}
      {store.panes.some(({ stage }) => stage.fallback.size) && <span>↩ falls back to the framework</span>}
      {store.panes.some(({ flow }) => flow.hasOrdering) && (
        <span title="The file names no tensor between them">⋯ runs next</span>
      )}
      {estimates && <span>≈ estimated share of the time in {timed.title}</span>}
      {undrawn.length > 0 && (
        <span class="cut undrawn" title="The tables and Details still include them.">
          Not drawn: {undrawn.map(({ title }) => title).join(", ")} (see Stages)
        </span>
      )}
    </section>
  );
}
