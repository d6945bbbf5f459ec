/** The selection's counterparts in each stage, with the evidence for each step. */
import { distinct } from "../../model/collections";
import { describeAbsence, describeEvidence, isUnlinked } from "../../model/describe";
import { counted } from "../../model/format";
import type { Stage } from "../../model/stage";
import type { Store } from "../../store";
import { breakable, useFirst } from "../controls";

const FIRST_NODES = 12;
const FIRST_OF_MANY = 3;
const MOST_REMARKS = 4;

export function Chain({ store }: { store: Store }) {
  const stages = store.model.lineage();
  return (
    <div class="part chain">
      {stages.map((stage, i) => (
        <Step key={stage.name} store={store} stage={stage} previous={stages[i - 1]} />
      ))}
    </div>
  );
}

function Step({ store, stage, previous }: { store: Store; stage: Stage; previous: Stage | undefined }) {
  const { model, lit, selection } = store;
  const nodes = [...lit[stage.index]];
  const { flow } = store.diagram(stage);
  const boxesFirst = nodes.toSorted((a, b) => +flow.draws(b) - +flow.draws(a));
  const [shown, more] = useFirst(
    boxesFirst,
    selection.length > FIRST_NODES / 2 ? FIRST_OF_MANY : FIRST_NODES,
  );
  const parent = model.parentOf(stage);
  const links = parent && model.links(stage, parent);
  const verdicts = parent && links ? nodes.flatMap((node) => links.verdicts(node, lit[parent.index])) : [];
  const kinds = distinct(verdicts.map(([kind]) => kind));
  const how = [
    parent !== previous && `from ${parent?.title}`,
    kinds.length === 1 && kinds[0],
    describeEvidence(verdicts),
  ];

  const order = model.lineage();
  const absences = nodes.length
    ? []
    : selection.flatMap((ref) => {
        const later = order.indexOf(stage) > order.indexOf(ref.stage);
        const own = model.links(ref.stage, stage)?.verdicts(ref.node) ?? [];
        return own.filter(isUnlinked).map((verdict) => describeAbsence(verdict, stage, later));
      });
  const changes = store.module
    ? []
    : verdicts.flatMap(([, , , own]) => own.map((text) => text.replace("->", "→")));
  const isSelected = (node: number) =>
    selection.length === 1 && selection[0].stage === stage && selection[0].node === node;
  return (
    <div class={`step ${nodes.length ? "" : "absent"}`}>
      <h3>
        {stage.title} {nodes.length > 1 && <span class="muted">{counted(nodes.length, stage.noun)}</span>}
      </h3>
      {verdicts.length > 0 && <p class="muted how">{how.filter(Boolean).join(" · ")}</p>}
      {shown.map((node) => (
        <div key={node} class={`pair ${isSelected(node) ? "own" : ""}`}>
          <button type="button" class="link" onClick={() => store.select([{ stage, node }])}>
            {stage.titleOf(node)}
          </button>
          <span class="name" title={stage.moduleOf(node) ?? undefined}>
            {breakable(stage.nameOf(node))}
          </span>
        </div>
      ))}
      {more}
      {distinct([...absences, ...changes])
        .slice(0, MOST_REMARKS)
        .map((text) => (
          <p key={text} class="muted">
            {text}
          </p>
        ))}
    </div>
  );
}
