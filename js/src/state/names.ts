/** A selection as Python and a saved page know it: by the names of stages and nodes. */
import { sum } from "../model/collections";
import type { Model, NodeRef } from "../model/model";
import type { NodeName } from "../payload";

/** Jupyter's server drops the connection on a message of more than 10 MiB. */
const MAX_NAME_CHARS = 1 << 20;

export function toNames(refs: NodeRef[]): NodeName[] {
  const huge = sum(refs, ({ stage, node }) => stage.nameOf(node).length) > MAX_NAME_CHARS;
  return refs.map(({ stage, node }) => [stage.name, huge ? node : stage.nameOf(node)]);
}

/** Leaves out the names that the model does not have. */
export function fromNames(model: Model, names: NodeName[]): NodeRef[] {
  return names.flatMap(([stageName, nodeName]) => {
    const stage = model.stage(stageName);
    const node = typeof nodeName === "number" ? nodeName : stage?.find(nodeName);
    return stage && node !== undefined && node < stage.count ? { stage, node } : [];
  });
}

/** A short text that tells one selection from another. */
export const digest = (refs: NodeRef[]) => `${refs.length} ${sum(refs, (ref) => ref.node)}`;
