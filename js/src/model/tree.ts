/** The boxes that fold: a flow's vertices, nested by source module. */
import { cached, groupBy } from "./collections";
import type { Flow } from "./flow";
import { splitLevel } from "./parts";
import { prefixesOf } from "./paths";

export interface Group {
  /** The module's path. Groups with one key open and close together, in every pane. */
  key: string;
  /** `own` holds the operations that a wrapper does outside its modules, such as building a mask. */
  kind: "module" | "subgraph" | "own";
  /** The module that the names inside are relative to. */
  scope: string;
  parent: Group | undefined;
  /** Groups and vertices, each after its sources. */
  children: (Group | number)[];
  /** All the vertices inside, in flow order. */
  vertices: number[];
  /** The nodes that the box stands for: its vertices, and those of its module that have no box. */
  members: number[];
  /** Which of how many numbered siblings with the same operators and shapes this is. */
  repeat?: [number, number];
  /** A module that the flow leaves and enters again is drawn in several parts. */
  part?: [number, number];
}

export interface Tree {
  root: Group;
  /** Outer groups first. */
  groups: Group[];
  byKey: Map<string, Group[]>;
  parentOf: Group[];
}

const MAX_DEPTH = 24;
/** A module this small, with no module inside, is clearer as its nodes. */
const MAX_LOOSE_NODES = 3;
/** A module with this much of the model is a wrapper: a box around it would say nothing. */
const WRAPPER_SHARE = 0.85;
/** A wrapper's own operations get a box if this many stand together: they would hide its modules. */
const MIN_OWN_NODES = 8;
const SUBGRAPH = " subgraph";
const OWN = "other ops";

export const isGroup = (child: Group | number): child is Group => typeof child !== "number";

export function ancestorsOf(start: Group | undefined): Group[] {
  const found: Group[] = [];
  for (let group = start; group?.parent; group = group.parent) found.unshift(group);
  return found;
}

export function buildTree(flow: Flow): Tree {
  const paths = placeVertices(flow);
  const scratch = { unit: new Int32Array(flow.size).fill(-1), waiting: new Int32Array(flow.size) };
  const nodeCount = flow.stage.count - flow.hiddenCount;
  const wrappers = findWrappers(flow, paths, nodeCount);
  const scope = wrappers.at(-1) ?? "";
  setAsideOwnNodes(flow, paths, wrappers, nodeCount);

  const childrenOf = (vertices: number[], depth: number): (Group | number)[] =>
    splitLevel(flow, vertices, (vertex) => paths[vertex][depth] ?? vertex, scratch).flatMap((part) => {
      if (part.length === 1) return part;
      const key = paths[part[0]][depth];
      const children = childrenOf(part, depth + 1);
      const group = { key, scope: key, parent: undefined, children, vertices: part, members: part };
      if (key.endsWith(SUBGRAPH)) return { ...group, kind: "subgraph", scope };
      if (key.endsWith(OWN)) return part.length < MIN_OWN_NODES ? children : { ...group, kind: "own", scope };
      const small = part.length <= MAX_LOOSE_NODES && part.every((v) => paths[v].length === depth + 1);
      return small || children.length === 1 || wrappers.includes(key)
        ? children
        : { ...group, kind: "module" };
    });

  const children = childrenOf(flow.order, 0);
  const root: Group = {
    key: "",
    kind: "module",
    scope,
    parent: undefined,
    children,
    vertices: flow.order,
    members: flow.order,
  };
  const all = [root];
  const parentOf = new Array<Group>(flow.size);
  for (const group of all) {
    for (const child of group.children) {
      if (isGroup(child)) {
        child.parent = group;
        all.push(child);
      } else parentOf[child] = group;
    }
  }
  const groups = all.slice(1);
  const byKey = groupBy(groups, (group) => group.key);
  for (const parts of byKey.values()) number(flow, "part", parts);
  for (const group of all) markRepeats(flow, group.children.filter(isGroup));
  return { root, groups, byKey, parentOf };
}

/** Outermost first. */
function findWrappers(flow: Flow, paths: string[][], nodeCount: number): string[] {
  const sizes = new Map<string, number>();
  for (const [path, { length }] of groupBy(flow.order, (vertex) => paths[vertex])) {
    for (const key of path) sizes.set(key, (sizes.get(key) ?? 0) + length);
  }
  return [...sizes.keys()].filter(
    (key) => (sizes.get(key) ?? 0) > WRAPPER_SHARE * nodeCount && !key.endsWith(SUBGRAPH),
  );
}

/** Boxes the light work that lies in no module but a wrapper, if the model is mostly in its modules. */
function setAsideOwnNodes(flow: Flow, paths: string[][], wrappers: string[], nodeCount: number): void {
  const own = flow.order.filter((v) => flow.isNode(v) && paths[v].every((key) => wrappers.includes(key)));
  if (own.length > nodeCount / 2) return;
  for (const node of own) {
    if (!flow.stage.isHeavy(node)) paths[node] = [...paths[node], [...paths[node].slice(-1), OWN].join(": ")];
  }
}

/** For each vertex, the keys of the groups around it, outermost first. */
function placeVertices(flow: Flow): string[][] {
  const { stage } = flow;
  const known = new Map<string, string[]>();
  const prefixes = (module: string) => cached(known, module, () => prefixesOf(module));
  const paths = new Array<string[] | undefined>(flow.size);
  // Backwards, because a subgraph's nodes come before their owner.
  for (let vertex = flow.size - 1; vertex >= 0; vertex--) {
    const module = flow.isNode(vertex) ? stage.moduleOf(vertex) : "";
    const owner = stage.data.nodes.owner[vertex];
    if (owner !== undefined) {
      const outer = paths[owner] ?? [];
      const inner = prefixes(module ?? "").filter((key) => !outer.includes(key));
      paths[vertex] = [...outer, stage.nameOf(owner) + SUBGRAPH, ...inner].slice(0, MAX_DEPTH);
    } else if (module !== null) paths[vertex] = prefixes(module);
  }

  // A node of unknown module stands inside a box if all that comes before and after it does.
  const before = paths.slice();
  const after = paths.slice();
  for (const v of flow.order) before[v] ??= commonPath(flow.incoming[v].map(({ from }) => before[from]));
  for (const v of flow.order.toReversed())
    after[v] ??= commonPath(flow.outgoing[v].map(({ to }) => after[to]));
  return Array.from(paths, (path, v) => path ?? commonPath([before[v], after[v]]) ?? []);
}

function commonPath(paths: (string[] | undefined)[]): string[] | undefined {
  let common: string[] | undefined;
  for (const path of paths) if (path) common = common?.filter((key, i) => path[i] === key) ?? path;
  return common;
}

/** Gives each of several groups its place among them. */
function number(flow: Flow, field: "repeat" | "part", groups: Group[]): void {
  if (groups.length < 2) return;
  groups.sort((a, b) => flow.position[a.vertices[0]] - flow.position[b.vertices[0]]);
  groups.forEach((group, i) => {
    group[field] = [i + 1, groups.length];
  });
}

function markRepeats(flow: Flow, groups: Group[]): void {
  if (groups.length < 2) return;
  const { nodes, tensors, types } = flow.stage.data;
  const describe = (node: number) =>
    nodes.operation[node] * (types.length + 1) + (tensors.type[nodes.outputs[node][0]] ?? types.length);
  const whole = groups.filter((group) => !group.part);
  for (const sameSize of groupBy(
    whole,
    ({ key, vertices }) => `${key.replace(/\d+/g, "")} ${vertices.length}`,
  ).values()) {
    if (sameSize.length < 2) continue;
    const bySignature = groupBy(sameSize, (group) =>
      Float64Array.from(group.vertices, describe).sort().join(),
    );
    for (const alike of bySignature.values()) number(flow, "repeat", alike);
  }
}
