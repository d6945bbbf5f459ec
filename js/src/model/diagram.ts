import { Flow } from "./flow";
import type { Shown } from "./hiding";
import { Levels } from "./level";
import type { Model } from "./model";
import { type Item, Scene } from "./scene";
import type { Stage } from "./stage";
import { buildTree, type Group, isGroup, type Tree } from "./tree";

/** One stage, ready to be laid out for any set of open modules. */
export class Diagram {
  readonly flow: Flow;
  readonly tree: Tree;
  readonly levels: Levels;
  private last: Scene | undefined;

  constructor(
    model: Model,
    readonly stage: Stage,
    shown: Shown,
  ) {
    this.flow = new Flow(stage, shown);
    this.tree = buildTree(this.flow);
    this.levels = new Levels(model, this.flow);
  }

  scene(open: ReadonlySet<string>): Scene {
    const level = this.levels.of(this.tree.root, open);
    if (this.last?.level !== level) this.last = new Scene(level, this.tree);
    return this.last;
  }

  /** The boxes of a module: none, one, or one for each of its parts. */
  groupsOf(key: string | undefined): Group[] {
    return this.tree.groups.filter((group) => group.key === key);
  }

  /** The drawn ones among some nodes or, if all are hidden, those that they are folded into. */
  drawn(nodes: Iterable<number>): number[] {
    const all = [...nodes];
    const own = all.filter((node) => this.flow.draws(node));
    return own.length ? own : all.flatMap((node) => this.flow.hostOf(node) ?? []);
  }

  /** The fewest groups and single nodes that make up some drawn nodes. */
  cover(nodes: number[]): (Group | number)[] {
    const counts = new Map<Group, number>();
    const chosen = new Set(nodes);
    for (const node of chosen) {
      for (let group: Group | undefined = this.tree.parentOf[node]; group; group = group.parent) {
        counts.set(group, (counts.get(group) ?? 0) + 1);
      }
    }
    const within = (group: Group): (Group | number)[] =>
      group.children.flatMap((child) => {
        if (!isGroup(child)) return chosen.has(child) ? child : [];
        return counts.get(child) === child.vertices.length ? child : counts.has(child) ? within(child) : [];
      });
    return chosen.size ? within(this.tree.root) : [];
  }

  /** The nodes that a click on a box selects. */
  nodesOf(item: Item): number[] {
    const { flow } = this;
    if (item.kind === "group") return item.group.vertices;
    if (flow.isNode(item.vertex)) return [item.vertex];
    const tensor = flow.tensorOf(item.vertex);
    const users = flow.isInput(item.vertex) ? this.stage.readers[tensor] : this.stage.writers[tensor];
    return this.drawn(users);
  }
}
