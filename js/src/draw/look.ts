/** How each box of a pane looks under the current colouring and selection. */
import { cached, groupBy, least, sum } from "../model/collections";
import { type Coloring, type Tint, timesOf } from "../model/colors";
import type { Diagram } from "../model/diagram";
import { formatTime } from "../model/format";
import { type Item, isOpen, type Scene } from "../model/scene";
import type { Group } from "../model/tree";
import type { ProfileData } from "../payload";
import type { Store } from "../store";

export interface Look {
  tint: Tint | undefined;
  /** Under a colouring by class: each class's part of a closed group. */
  mix: [hue: string, part: number][];
  /** The number at the top right: the annotation that is shown, else the time. */
  figure: string;
}

/** Less would be written as zero. */
const LEAST_ESTIMATE_MS = 5e-6;

const MOST_WIRED = 50;

export class Looks {
  /** The timed nodes without a box, by the node that they are folded into. */
  private readonly folded: Map<number | undefined, number[]>;
  private readonly known = new Map<Group | number, Look>();

  constructor(
    readonly diagram: Diagram,
    readonly coloring: Coloring,
    readonly timed: ProfileData | undefined,
  ) {
    const { stage, flow } = diagram;
    const timedNodes = Object.keys(timesOf(stage, timed) ?? {}).map(Number);
    this.folded = groupBy(
      timedNodes.filter((node) => !flow.draws(node)),
      (node) => flow.hostOf(node),
    );
  }

  of(item: Item): Look {
    const thing = item.kind === "group" ? item.group : item.vertex;
    return cached(this.known, thing, () => {
      const { coloring } = this;
      const { stage, flow } = this.diagram;
      const nodes = item.kind === "group" ? item.group.vertices : [item.vertex].filter((v) => flow.isNode(v));
      const inside = (node: number) => [node, ...(this.folded.get(node) ?? [])];
      const time = () => this.timeText(item.kind === "group" ? nodes.flatMap(inside) : nodes);
      const tints = nodes.map((node) => coloring.tint(stage, node));
      if ("swatches" in coloring.legend) {
        const figure = time();
        if (item.kind !== "group") return { tint: tints[0], mix: [], figure };
        const classes = groupBy(tints, (tint) => tint);
        const mix = coloring.legend.swatches.map((s): [string, number] => [
          s.hue,
          (classes.get(s)?.length ?? 0) / nodes.length,
        ]);
        return { tint: undefined, mix: mix.filter(([, part]) => part), figure };
      }
      const extreme = least(nodes.keys(), (i) => -(tints[i]?.strength ?? 0)) ?? 0;
      const figure = coloring.name === "time" ? time() : coloring.text(stage, nodes[extreme]);
      return { tint: tints[extreme], mix: [], figure: figure ?? "" };
    });
  }

  /** Time that was carried back from another stage is an estimate, and is marked as one. */
  private timeText(nodes: number[]): string {
    const { stage } = this.diagram;
    const times = timesOf(stage, this.timed);
    if (!times || nodes.every((node) => times[node] === undefined)) return "";
    const ms = sum(nodes, (node) => times[node] ?? 0);
    return stage.profile ? formatTime(ms) : ms < LEAST_ESTIMATE_MS ? "" : `≈${formatTime(ms)}`;
  }
}

/** The boxes of one scene that the selection touches. */
export interface Highlight {
  /** The counterparts, and the selection itself. */
  lit: Set<Item>;
  selected: Set<Item>;
  nodes: Set<number>;
  /** Whether the edges between the nodes are lit too. In a module or a crowd they would only be noise. */
  wired: boolean;
}

export function highlightOf(store: Store, diagram: Diagram, scene: Scene): Highlight {
  const { stage } = diagram;
  const nodes = new Set(diagram.drawn(store.lit[stage.index]));
  const own = diagram.drawn(store.selection.flatMap((ref) => (ref.stage === stage ? ref.node : [])));
  const itemsOf = (some: number[]) => {
    // A selected module is outlined as one box, also while it is open.
    const parts = store.module ? diagram.cover(some) : some;
    return new Set(
      parts.flatMap((part) => scene.itemOf(part) ?? []).filter((i) => store.module || !isOpen(i)),
    );
  };
  const selected = itemsOf(own);
  // A module is its own counterpart in every pane, with any layers that were inserted into it.
  const twins = diagram.groupsOf(store.module);
  for (const twin of twins) for (const node of twin.vertices) nodes.add(node);
  return {
    lit: new Set([...itemsOf([...nodes]), ...selected]),
    selected,
    nodes,
    wired: !store.module && nodes.size < MOST_WIRED,
  };
}
