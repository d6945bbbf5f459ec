/** Which modules are open at first. */
import type { Diagram } from "./diagram";
import { prefixesOf } from "./paths";
import { ancestorsOf, type Group, isGroup } from "./tree";

/** The least zoom at which the view puts things that are meant to be read. */
export const READING_ZOOM = 0.84;
/** A model this small is shown whole. */
const SMALL_MODEL = 40;
/** A picture with fewer boxes than this says too little, and one with more needs no more opened. */
const FEW_BOXES = 9;
const MANY_BOXES = 150;
const MAX_TRIES = 24;

export function openToDepth(diagrams: Diagram[], depth: number): Set<string> {
  const groups = diagrams.flatMap((diagram) => diagram.tree.groups);
  return new Set(groups.filter((group) => ancestorsOf(group).length <= depth).map((group) => group.key));
}

export function deepest(diagrams: Diagram[]): number {
  return Math.max(0, ...diagrams.map(({ tree }) => ancestorsOf(tree.groups.at(-1)).length));
}

/**
 * The model's outline, with the first of its blocks opened as far as fits `room` pixels across:
 * enough to show what a block is made of, while the rest stay one box each.
 */
export function openingSet(diagrams: Diagram[], room: number): Set<string> {
  if (diagrams.every(({ flow }) => flow.order.length <= SMALL_MODEL)) return openToDepth(diagrams, Infinity);
  const open = new Set<string>();
  const lead = diagrams.find(({ tree }) => tree.groups.length);
  if (!lead) return open;
  const { tree, flow } = lead;
  const inOrder = (group: Group) =>
    group.children
      .filter(isGroup)
      .sort((a, b) => flow.position[a.vertices[0]] - flow.position[b.vertices[0]]);
  const largest = (groups: Group[]) =>
    groups.reduce((a, b) => (b.vertices.length > a.vertices.length ? b : a));

  // Open what holds most of the model until the outline has some length.
  let closed = inOrder(tree.root);
  let boxes = tree.root.children.length;
  while (closed.length) {
    const next = largest(closed);
    if (next.kind === "own") break;
    const dominant = next.vertices.length > flow.order.length / 2;
    if (!dominant && boxes >= FEW_BOXES) break;
    if (boxes >= FEW_BOXES && next.children.length > MANY_BOXES) break;
    open.add(next.key);
    boxes += next.children.length - 1;
    closed = closed.flatMap((group) => (group === next ? inOrder(next) : group));
  }

  // Then open the first large block, level by level. Modules without a convolution or a product stay closed.
  const worthOpening = (group: Group) =>
    !group.part && group.vertices.some((node) => flow.stage.isHeavy(node));
  const usual = closed.length ? largest(closed).vertices.length / 3 : 0;
  const queue = closed.filter((group) => group.vertices.length >= usual && worthOpening(group)).slice(0, 1);
  for (let i = 0; i < Math.min(queue.length, MAX_TRIES); i++) {
    const group = queue[i];
    open.add(group.key);
    const fits = diagrams.every((diagram) => {
      if (diagram.groupsOf(group.key).some((own) => own.children.length >= MANY_BOXES)) return false;
      return diagram.groupsOf(queue[0].key).every((block) => diagram.levels.of(block, open).width <= room);
    });
    const listOfBlocks = group.children.every(isGroup);
    if (fits)
      queue.push(
        ...inOrder(group)
          .filter(worthOpening)
          .slice(0, listOfBlocks ? 1 : undefined),
      );
    else open.delete(group.key);
  }

  // A module that has no box in the first pane, while the modules inside it do, is open in the others.
  for (const group of tree.groups) {
    if (!ancestorsOf(group.parent).every(({ key }) => open.has(key))) continue;
    for (const key of prefixesOf(group.key).slice(0, -1)) if (!tree.byKey.has(key)) open.add(key);
  }
  return open;
}
