/** The lines of the model's code behind the selection. */
import { distinct, groupBy } from "../../model/collections";
import type { Store } from "../../store";
import { breakable, useFirst } from "../controls";

const FIRST_LINES = 3;

export function Source({ store: { model, lit, module } }: { store: Store }) {
  const stages = model.lineage().map((stage) => ({ stage, nodes: [...lit[stage.index]] }));
  const traced = stages.map(({ stage, nodes }) =>
    nodes.map((node) => stage.stackOf(node)).filter((stack) => !!stack),
  );
  const lines = [...groupBy(traced.find((own) => own.length) ?? [], ([, , location]) => location).values()];
  const [shown, more] = useFirst(lines, FIRST_LINES);
  const paths = stages.map(({ stage, nodes }) =>
    distinct(nodes.flatMap((node) => stage.moduleOf(node) || [])),
  );
  const modules = module ? [] : (paths.find((own) => own.length) ?? []);
  if (!lines.length && !modules.length) return null;
  const { frames } = model.payload;
  return (
    <div class="part">
      <div class="pair">
        <h3>Source</h3>
        <p>
          {breakable(modules.slice(0, 4).join(", "))}
          {modules.length > 4 && <span class="muted"> and {modules.length - 4} more</span>}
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
