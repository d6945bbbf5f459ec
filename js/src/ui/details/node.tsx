/** All that the file says about one node, in sections that fold. */
import { groupBy } from "../../model/collections";
import { formatCost, formatCount, formatShape } from "../../model/format";
import type { NodeRef } from "../../model/model";
import type { Tensor } from "../../model/stage";
import type { Store } from "../../state/store";
import { breakable, useFirst } from "../controls";

type Fact = [name: string, value: string];

const FIRST_FACTS = 40;
const isTactic = ([name]: Fact) => /tactic|kernel_?name|^stream|provider/i.test(name);

function describeTensor({ name, role, shape, dtype, value }: Tensor): Fact {
  const type = [formatShape(shape), dtype, role !== "activation" && role].filter(Boolean).join(" · ");
  return [name, value ? `${type} = ${value}` : type];
}

export function NodeFacts({ store, stage, node }: NodeRef & { store: Store }) {
  const { op, does } = stage.operationOf(node);
  const attributes = Object.entries(stage.data.nodes.attributes[node] ?? {});
  const [inputs, outputs] = [stage.inputsOf(node), stage.outputsOf(node)];
  const layouts = (end: string, tensors: Tensor[]) =>
    tensors.flatMap(({ layout }, i): Fact[] =>
      layout ? [[tensors.length > 1 ? `${end} ${i + 1}` : end, layout]] : [],
    );
  const operators: Fact[] = does.length ? [["operators", does.join(", ")]] : [];
  const provider = stage.data.nodes.provider[node];
  const { profile } = stage;
  const [ms, median] = [stage.shownTimes(store.timed)?.[node], profile?.medians[node]];
  const timing: Fact[] = [];
  if (ms !== undefined)
    timing.push([profile?.stat ?? "estimated share", formatCost(profile ?? store.timed, ms)]);
  if (typeof median === "number" && profile?.stat === "mean")
    timing.push(["median", formatCost(profile, median)]);
  if (ms !== undefined && profile?.runs) timing.push(["runs", formatCount(profile.runs)]);
  return (
    <div class="part">
      <Facts
        open
        title="Tactic and layout"
        facts={[
          ...(provider ? [["runs on", provider] as Fact] : []),
          ...attributes.filter(isTactic),
          ...layouts("input", inputs),
          ...layouts("output", outputs),
        ]}
      />
      {store.model.stages.map((other) => {
        const layers = other === stage ? [] : [...store.selection.lit[other.index]];
        const tactics = layers.flatMap((layer) => other.kernelsOf(layer));
        return <Facts key={other.name} open title={`Tactic in ${other.title}`} facts={tactics} />;
      })}
      <Cited cites={stage.data.nodes.cites[node] ?? []} open={stage === store.model.root} />
      <Facts title="Inputs and weights" facts={inputs.map(describeTensor)} />
      <Facts title="Outputs" facts={outputs.map(describeTensor)} />
      <Facts
        title="Attributes"
        facts={[["op", op], ...operators, ...attributes.filter((fact) => !isTactic(fact))]}
      />
      <Facts title="Timing" facts={timing} />
    </div>
  );
}

/** The source nodes that the compiler recorded for a layer, under their modules. */
function Cited({ cites, open }: { cites: [name: string, module: string | null][]; open: boolean }) {
  const [shown, more] = useFirst(cites, FIRST_FACTS);
  if (!cites.length) return null;
  return (
    <details class="facts" open={open}>
      <summary>Cited source nodes ({formatCount(cites.length)})</summary>
      {[...groupBy(shown, ([, module]) => module)].map(([module, own]) => (
        <div key={module} class="cited">
          <p>{breakable(module ?? "")}</p>
          {own.map(([name]) => (
            <p key={name} class="muted" title={name}>
              <bdi>{name}</bdi>
            </p>
          ))}
        </div>
      ))}
      {more}
    </details>
  );
}

export function Facts({ title, facts, open }: { title: string; facts: Fact[]; open?: boolean }) {
  const [shown, more] = useFirst(facts, FIRST_FACTS);
  if (!facts.length) return null;
  return (
    <details class="facts" open={open}>
      <summary>{title}</summary>
      {shown.map(([name, value], i) => (
        <div key={i} class="pair">
          <span class="muted">{name}</span>
          <span>{value}</span>
        </div>
      ))}
      {more}
    </details>
  );
}
