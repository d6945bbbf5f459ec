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

export class Looks {
  private readonly known = new Map<Group | number, Look>();

  constructor(
    readonly diagram: Diagram,
    readonly coloring: Coloring,
    readonly timed: ProfileData | undefined,
  ) {}

  of(item: Item): Look {
    const thing = item.kind === "group" ? item.group : item.vertex;
    return cached(this.known, thing, () => {
      const { coloring } = this;
      const { stage, flow } = this.diagram;
      const nodes = item.kind === "group" ? item.group.vertices : [item.vertex].filter((v) => flow.isNode(v));
      const tints = nodes.map((node) => coloring.tint(stage, node));
      if ("swatches" in coloring.legend) {
        const figure = this.timeText(nodes);
        if (item.kind !== "group") return { tint: tints[0], mix: [], figure };
        const classes = groupBy(tints, (tint) => tint);
        const mix = coloring.legend.swatches.map((s): [string, number] => [
          s.hue,
          (classes.get(s)?.length ?? 0) / nodes.length,
        ]);
        return { tint: undefined, mix: mix.filter(([, part]) => part), figure };
      }
      const extreme = least(nodes.keys(), (i) => -(tints[i]?.strength ?? 0)) ?? 0;
      const figure = coloring.name === "time" ? this.timeText(nodes) : coloring.text(stage, nodes[extreme]);
      return { tint: tints[extreme], mix: [], figure: figure ?? "" };
    });
  }

  /** Time that was carried back from another stage is an estimate, and is marked as one. */
  timeText(nodes: number[]): string {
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
  return { lit: new Set([...itemsOf([...nodes]), ...selected]), selected, nodes };
}
