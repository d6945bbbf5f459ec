/** Gives the nodes without a box to the groups that they belong to, so that counts and times are whole. */
import { cached } from "./collections";
import type { Flow } from "./flow";
import { prefixesOf } from "./paths";
import { ancestorsOf, type Group, type Tree } from "./tree";

export function addHiddenMembers(flow: Flow, tree: Tree): void {
  const { stage } = flow;
  const known = new Map<string, Group[]>();
  /** The boxes of the innermost module around a path that has any. */
  const boxesOf = (module: string) =>
    cached(
      known,
      module,
      () => tree.byKey.get(prefixesOf(module).findLast((key) => tree.byKey.has(key)) ?? "") ?? [],
    );
  const aroundHost = (node: number) => ancestorsOf(tree.parentOf[flow.hostOf(node) ?? -1]);

  for (let node = 0; node < stage.count; node++) {
    if (flow.draws(node)) continue;
    const module = stage.moduleOf(node);
    const boxes = module === null ? aroundHost(node).slice(-1) : boxesOf(module);
    // Of a module that is drawn in parts, it joins the part that it feeds.
    const fed = boxes.length > 1 ? aroundHost(node).find(({ key }) => key === boxes[0].key) : undefined;
    for (let group: Group | undefined = fed ?? boxes[0]; group?.parent; group = group.parent) {
      if (group.members === group.vertices) group.members = [...group.vertices];
      group.members.push(node);
    }
  }
}
