/** What goes into the selection and what comes out, stage beside stage. */
import { formatShape } from "../../model/format";
import type { Stage, Tensor } from "../../model/stage";
import type { Store } from "../../store";

export function Boundary({ store }: { store: Store }) {
  const sides = store.model.lineage().map((stage) => {
    const nodes = store.lit[stage.index];
    const { flow } = store.diagram(stage);
    const drawn = [...nodes].filter((node) => flow.draws(node));
    const own = drawn.length ? drawn : [...nodes];
    const arrives = ({ id, role }: Tensor) =>
      role === "input" || stage.writers[id].some((writer) => !nodes.has(writer) && flow.draws(writer));
    const leaves = ({ id, role }: Tensor) =>
      role === "output" || stage.readers[id].some((reader) => !nodes.has(reader));
    const input = own.flatMap((node) => stage.inputsOf(node)).find(arrives);
    return {
      stage,
      input,
      output: own
        .toReversed()
        .flatMap((node) => stage.outputsOf(node))
        .find(leaves),
    };
  });
  const typed = (end: "input" | "output") =>
    sides.flatMap(({ stage, [end]: tensor }) => (tensor?.shape || tensor?.dtype ? { stage, tensor } : []));
  const [inputs, outputs] = [typed("input"), typed("output")];
  if (!inputs.length && !outputs.length) return null;
  return (
    <div class="part">
      <SideBySide title="Input" rows={inputs} />
      <SideBySide title="Output" rows={outputs} />
    </div>
  );
}

/** A value that is not the first stage's is marked. */
function SideBySide({ title, rows }: { title: string; rows: { stage: Stage; tensor: Tensor }[] }) {
  if (!rows.length) return null;
  const cell = (read: (tensor: Tensor) => string, tensor: Tensor) => {
    const text = read(tensor);
    const first = rows.map((row) => read(row.tensor)).find(Boolean);
    return <td>{text && text !== first ? <mark>{text}</mark> : text}</td>;
  };
  return (
    <>
      <h3>{title}</h3>
      <table class="tensors" aria-label={title}>
        <tbody>
          {rows.map(({ stage, tensor }) => (
            <tr key={stage.name} title={[tensor.name, tensor.layout].filter(Boolean).join(" · ")}>
              <td class="muted cut">{stage.title}</td>
              {cell(({ shape }) => formatShape(shape), tensor)}
              {cell(({ dtype }) => dtype ?? "", tensor)}
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}
