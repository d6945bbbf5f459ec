/** What goes into the selection and what comes out, stage beside stage. */
import { formatShape } from "../../model/format";
import type { Stage, Tensor } from "../../model/stage";
import type { Store } from "../../state/store";

interface Side {
  stage: Stage;
  /** Whether its nodes also do work that is not selected, so that their tensors are other tensors. */
  doesMore: boolean;
  inputs: Tensor[];
  outputs: Tensor[];
}

const MOST_TENSORS = 6;
/** A counterpart that does these besides still reads and writes the same values. */
const NO_WORK = ["view", "cast", "quantize", "reformat", "bookkeeping"];

function sideOf(store: Store, stage: Stage): Side {
  const { model, selection } = store;
  const nodes = selection.lit[stage.index];
  const { flow } = store.diagram(stage);
  const drawn = [...nodes].filter((node) => flow.draws(node));
  const own = drawn.length ? drawn : [...nodes];
  const arrives = ({ id, role }: Tensor) =>
    id === undefined ||
    role === "input" ||
    stage.writers[id].some((writer) => !nodes.has(writer) && flow.draws(writer));
  const leaves = ({ id, role }: Tensor) =>
    id === undefined || role === "output" || stage.readers[id].some((reader) => !nodes.has(reader));
  const typed = (tensors: Tensor[]) => [
    ...new Map(tensors.filter((t) => t.shape || t.dtype).map((t, i) => [t.id ?? -1 - i, t])).values(),
  ];
  // A schedule does not say which tensors stay inside, so its first and last nodes speak for it.
  const [first, last] = stage.data.schedule ? [own.slice(0, 1), own.slice(-1)] : [own, own];

  const home = selection.subject[0].stage;
  const isOtherWork = (node: number) =>
    !selection.lit[home.index].has(node) &&
    store.diagram(home).flow.draws(node) &&
    !NO_WORK.includes(home.categoryOf(node));
  return {
    stage,
    doesMore: [...model.links(stage, home).follow(own).keys()].some(isOtherWork),
    inputs: typed(first.flatMap((node) => stage.inputsOf(node)).filter(arrives)),
    outputs: typed(last.flatMap((node) => stage.outputsOf(node)).filter(leaves)),
  };
}

export function Boundary({ store }: { store: Store }) {
  const sides = store.model.lineage().map((stage) => sideOf(store, stage));
  const typed = sides.filter(({ inputs, outputs }) => inputs.length + outputs.length);
  if (!typed.length) return null;
  const larger = typed.filter((side) => side.doesMore).map(({ stage }) => stage.title);
  return (
    <div class="part">
      <SideBySide title="Input" rows={sides.map((side) => [side, side.inputs])} />
      <SideBySide title="Output" rows={sides.map((side) => [side, side.outputs])} />
      {larger.length > 0 && (
        <p class="name">
          In {larger.join(" and ")} the counterpart does more than this, so its tensors are not compared.
        </p>
      )}
    </div>
  );
}

const elements = ({ shape }: Tensor) =>
  shape?.reduce((count: number, dim) => count * Number(dim ?? Number.NaN), 1);

/** The same tensor in another stage: one of that shape, else of that size, else the only one. */
function twinOf(tensor: Tensor, own: Tensor[], others: Tensor[]): Tensor | undefined {
  return (
    others.find(({ shape }) => formatShape(shape) === formatShape(tensor.shape)) ??
    others.find((other) => elements(other) === elements(tensor)) ??
    (own.length === 1 && others.length === 1 ? others[0] : undefined)
  );
}

/** A shape or a type that is not that of the same tensor in the first stage is marked. */
function SideBySide({ title, rows }: { title: string; rows: [Side, Tensor[]][] }) {
  if (rows.every(([, tensors]) => !tensors.length)) return null;
  const reference = rows.find(([{ doesMore }, tensors]) => !doesMore && tensors.length)?.[1] ?? [];
  const row = ({ stage, doesMore }: Side, tensors: Tensor[], i: number) => {
    const tensor = tensors[i];
    const twin = doesMore || tensors === reference ? undefined : twinOf(tensor, tensors, reference);
    const cell = (read: (own: Tensor) => string) => {
      const text = read(tensor);
      return <td>{text && twin && read(twin) && read(twin) !== text ? <mark>{text}</mark> : text}</td>;
    };
    const rest = tensors.length - MOST_TENSORS;
    return (
      <tr key={`${stage.name} ${i}`} title={[tensor.name, tensor.layout].filter(Boolean).join(" · ")}>
        <td class="muted cut">{!i && stage.title}</td>
        {i < MOST_TENSORS ? cell(({ shape }) => formatShape(shape)) : <td class="muted">and {rest} more</td>}
        {i < MOST_TENSORS && cell(({ dtype }) => dtype ?? "")}
      </tr>
    );
  };
  return (
    <>
      <h3>{title}</h3>
      <table class="tensors" aria-label={title}>
        <tbody>
          {rows.flatMap(([side, tensors]) =>
            tensors.slice(0, MOST_TENSORS + 1).map((_, i) => row(side, tensors, i)),
          )}
        </tbody>
      </table>
    </>
  );
}
