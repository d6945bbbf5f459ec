/** The boxes of one scene that the selection touches. */
import type { Diagram } from "../model/diagram";
import { SURE } from "../model/links";
import { type Item, isOpen, type Scene } from "../model/scene";
import type { Selection } from "../state/selection";

const MOST_WIRED = 50;

export interface Highlight {
  /** The counterparts, and the selection itself. */
  lit: Set<Item>;
  selected: Set<Item>;
  /** The lit boxes that only doubtful links lead to. */
  doubtful: Set<Item>;
  nodes: Set<number>;
  /** Whether the edges between the nodes are lit too. In a module or a crowd they would only be noise. */
  wired: boolean;
}

export function highlightOf(selection: Selection, diagram: Diagram, scene: Scene): Highlight {
  const { index } = diagram.stage;
  const asBoxes = !!(selection.module ?? selection.group);
  const nodes = new Set(diagram.drawn(selection.lit[index]));
  const itemsOf = (some: number[]) => {
    // A selected module is outlined as one box, also while it is open.
    const items = (asBoxes ? diagram.cover(some) : some).flatMap((part) => scene.itemOf(part) ?? []);
    return new Set(items.filter((item) => asBoxes || !isOpen(item)));
  };
  const own = diagram.drawn(selection.byStage.get(diagram.stage) ?? []);
  // A module is its own counterpart in every pane, with any layers that were inserted into it.
  for (const twin of diagram.groupsOf(selection.module)) for (const node of twin.vertices) nodes.add(node);
  const all = [...nodes];
  const lit = itemsOf(all);
  const sure = asBoxes ? lit : itemsOf(all.filter((node) => (selection.odds[index].get(node) ?? 1) >= SURE));
  const selected = itemsOf(own);
  return {
    lit: new Set([...lit, ...selected]),
    selected,
    doubtful: new Set([...lit].filter((item) => !sure.has(item))),
    nodes,
    wired: !asBoxes && nodes.size < MOST_WIRED,
  };
}
