/** All that the file says about one node, in sections that fold. */
import { timesOf } from "../../model/colors";
import { formatCount, formatShape, formatTime } from "../../model/format";
import type { NodeRef } from "../../model/model";
import type { Tensor } from "../../model/stage";
import type { Store } from "../../store";
import { useFirst } from "../controls";

type Fact = [name: string, value: string];

const FIRST_FACTS = 40;
const isKernel = ([name]: Fact) => /(tactic|kernel)_?name/i.test(name);
const isTactic = (fact: Fact) => isKernel(fact) || /tactic|^stream|provider/i.test(fact[0]);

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
  const { profile } = stage;
  const [ms, median] = [timesOf(stage, store.timed)?.[node], profile?.medians[node]];
  const timing: Fact[] = [];
  if (ms !== undefined) timing.push([profile ? "mean" : "estimated share", formatTime(ms)]);
  if (typeof median === "number") timing.push(["median", formatTime(median)]);
  if (ms !== undefined && profile?.runs) timing.push(["runs", formatCount(profile.runs)]);
  return (
    <div class="part">
      <Facts
        open
        title="Tactic and layout"
        facts={[...attributes.filter(isTactic), ...layouts("input", inputs), ...layouts("output", outputs)]}
      />
      {store.model.stages.map((other) => {
        const layers = other === stage ? [] : [...store.lit[other.index]];
        const tactics = layers.flatMap((layer) =>
          Object.entries(other.data.nodes.attributes[layer] ?? {}).filter(isKernel),
        );
        return <Facts key={other.name} open title={`Tactic in ${other.title}`} facts={tactics} />;
      })}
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
