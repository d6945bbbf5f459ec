/** The lines of the model's code behind the selection. */
import { distinct, groupBy } from "../../model/collections";
import type { Store } from "../../state/store";
import { breakable, useFirst } from "../controls";

const ROOT = "(root)";
const FIRST_LINES = 3;
const FIRST_MODULES = 4;

export function Lines({ store: { model, selection } }: { store: Store }) {
  const { lit, module } = selection;
  const stages = model.lineage().map((stage) => ({ stage, nodes: [...lit[stage.index]] }));
  const traced = stages.map(({ stage, nodes }) =>
    nodes.map((node) => stage.stackOf(node)).filter((stack) => !!stack),
  );
  const lines = [...groupBy(traced.find((own) => own.length) ?? [], ([, , location]) => location).values()];
  const [shown, more] = useFirst(lines, FIRST_LINES);
  const paths = stages.map(({ stage, nodes }) =>
    distinct(nodes.flatMap((node) => stage.moduleOf(node) || [])),
  );
  const named = paths.find((own) => own.length) ?? [];
  // Selected nodes that are in no module must not drop out, or the named ones would seem to hold them all.
  const isPartlyRoot = named.length > 0 && selection.subject.some(({ stage, node }) => !stage.moduleOf(node));
  // A layer is drawn in one module, but an engine without its source still knows the others.
  const cited = selection.subject.flatMap(
    ({ stage, node }) => (stage === model.root && stage.data.nodes.cites[node]) || [],
  );
  const modules = module
    ? []
    : distinct([...(isPartlyRoot ? [ROOT] : []), ...named, ...cited.flatMap(([, own]) => own || [])]);
  const [firstModules, moreModules] = useFirst(modules, FIRST_MODULES);
  if (!lines.length && !modules.length) return null;
  const { frames } = model.payload;
  return (
    <div class="part">
      <div class="pair">
        <h3>Source</h3>
        <p>
          {breakable(firstModules.join(", "))} {moreModules}
        </p>
      </div>
      {shown.map(([[all, best, location]]) => (
        <div key={location} class="line">
          {frames[best][3] && <pre>{breakable(frames[best][3])}</pre>}
          <details>
            <summary class="muted">{breakable(location)}</summary>
            {all.map((frame, i) => {
              const [file, line, func, code] = frames[frame];
              return (
                <p key={i} class="frame">
                  <span class="muted">{breakable(`${file}:${line}${func && ` in ${func}`}`)}</span>
                  <code>{code}</code>
                </p>
              );
            })}
          </details>
        </div>
      ))}
      {more}
    </div>
  );
}
