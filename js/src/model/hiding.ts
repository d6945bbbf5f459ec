/** Which nodes get no box of their own. */
import type { Stage } from "./stage";

export interface Shown {
  shapes: boolean;
  constants: boolean;
}

const DATA = 0;
export const CONSTANT = 1;
const SHAPE = 2;
const SLIGHT_SHARE = 0.03;

/** Applied to a weight, these give a weight. */
const PREPARES_WEIGHT = new Set(["constant", "quantize", "cast", "view"]);
const ON_SHAPES = new Set(["elementwise", "index", "view", "cast", "reduce", "other"]);
const MAKES_DATA = /range|expand|tile|constantofshape|full|zeros|ones/i;

/** For each node: 0 if it computes on data, else whether it yields a constant or works on shapes. */
export function classifyNodes(stage: Stage): Uint8Array {
  const { nodes, tensors } = stage.data;
  const kinds = new Uint8Array(stage.count);
  const kindOf = (tensor: number) => {
    const [writer] = stage.writers[tensor];
    return writer !== undefined ? kinds[writer] : tensors.role[tensor] === "weight" ? CONSTANT : DATA;
  };
  // A runtime times every node, however trivial. A compiler keeps only those that matter.
  const slightMs = stage.data.compiled ? 0 : SLIGHT_SHARE * (stage.profile?.totalMs ?? 0);
  for (let node = 0; node < stage.count; node++) {
    // Whatever takes time or leaves the model is always drawn.
    if ((stage.timeOf(node) ?? 0) > slightMs || nodes.outputs[node].some((t) => tensors.role[t] === "output"))
      continue;
    const { op, category } = stage.operationOf(node);
    const inputs = nodes.inputs[node].map(kindOf);
    const used = nodes.outputs[node].some((t) => stage.readers[t].length);
    // All that a names-only engine tells of a constant is that it took no time.
    if (stage.timeOf(node) === 0 && !inputs.length && !nodes.outputs[node].length) kinds[node] = CONSTANT;
    else if (category === "shape" || (category === "bookkeeping" && !used)) kinds[node] = SHAPE;
    else if (inputs.includes(DATA) || (!inputs.length && category !== "constant")) continue;
    else if (!inputs.includes(SHAPE) && PREPARES_WEIGHT.has(category)) kinds[node] = CONSTANT;
    else if (ON_SHAPES.has(category) && !MAKES_DATA.test(op) && yieldsSizes(stage, node)) kinds[node] = SHAPE;
  }
  return kinds;
}

function yieldsSizes(stage: Stage, node: number): boolean {
  return stage
    .outputsOf(node)
    .every(({ shape }) => !shape?.length || (shape.length === 1 && Number(shape[0]) <= 16));
}

export function isHidden(kind: number, shown: Shown): boolean {
  return kind === CONSTANT ? !shown.constants : kind === SHAPE && !shown.shapes;
}
