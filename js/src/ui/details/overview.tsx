/** What Details shows while nothing is selected. */

import { useMemo } from "preact/hooks";
import { groupBy } from "../../model/collections";
import { describeLatency, describeStage } from "../../model/describe";
import { counted, formatCount } from "../../model/format";
import type { Model } from "../../model/model";
import type { Stage } from "../../model/stage";
import { MAX_PANES, type Store } from "../../state/store";
import { Facts } from "./node";

const MOST_OPEN_WARNINGS = 3;
const GUIDE: [string, string][] = [
  ["Click", "follow a node or a module"],
  ["Shift + click", "add to the selection"],
  ["Double click", "open or close a module"],
  ["Drag, wheel", "move"],
  ["Ctrl + wheel", "zoom"],
  ["Arrow keys", "walk the graph"],
  ["Shift + ← →", "go to the next pane"],
  ["0", "fit the whole graph"],
];

/** "20 fused, 5 same, 1 inserted, 3 removed". The last two kinds count the parent's nodes. */
function describeKinds(model: Model, stage: Stage): string {
  const parent = model.parentOf(stage);
  if (!parent) return "";
  const links = model.step(stage, parent);
  const kinds = groupBy(stage.data.nodes.name.keys(), (node) => links.verdicts(node)[0][0]);
  const counts = [...kinds].sort(([, a], [, b]) => b.length - a.length);
  const back = model.step(parent, stage);
  const left = groupBy(parent.data.nodes.name.keys(), (node) => back.verdicts(node)[0][0]);
  const parts = [...counts, ["removed", left.get("removed")], ["not found", left.get("unknown")]] as const;
  return `From ${parent.title}: ${parts.flatMap(([kind, all]) => (all ? `${formatCount(all.length)} ${kind}` : [])).join(", ")}`;
}

export function Overview({ store, notes }: { store: Store; notes: string }) {
  const { model, shownStages, options } = store;
  const kinds = useMemo(() => model.stages.map((stage) => describeKinds(model, stage)), [model]);
  return (
    <>
      <header>
        <h2>Overview</h2>
      </header>
      <p class="muted">Click a node to follow it through every stage.</p>
      {notes && <p class="notes">{notes}</p>}
      {model.payload.warnings.length > 0 && (
        <details class="part warnings" open={model.payload.warnings.length <= MOST_OPEN_WARNINGS}>
          <summary>{counted(model.payload.warnings.length, "warning")}</summary>
          {model.payload.warnings.map((text) => (
            <p key={text} class="flag">
              {text}
            </p>
          ))}
        </details>
      )}
      <div class="part chain">
        {model.lineage().map((stage) => (
          <div key={stage.name} class={`step ${shownStages.includes(stage) ? "" : "absent"}`}>
            <h3>
              {stage.title} <span class="muted">{describeStage(stage)}</span>
            </h3>
            <p class="muted">{kinds[stage.index]}</p>
            {stage.data.latency && <p class="muted">{describeLatency(stage.data.latency)}</p>}
            {!shownStages.includes(stage) && (
              <p class="muted">
                Not drawn:{" "}
                {options.hidden.includes(stage.name)
                  ? "it is hidden"
                  : `there is room for ${MAX_PANES} panes`}
                . Choose the panes under Stages.
              </p>
            )}
            <Facts
              title={stage.data.file}
              facts={Object.entries({ format: stage.data.format, ...stage.data.facts })}
            />
          </div>
        ))}
      </div>
      <div class="part">
        <Facts open title="Mouse and keys" facts={GUIDE} />
      </div>
    </>
  );
}
