/** How each box of a pane looks under the current colouring. */
import { overheadOf } from "../model/account";
import { cached, sum } from "../model/collections";
import type { Coloring, Paint } from "../model/colors";
import type { Diagram } from "../model/diagram";
import { formatCost, LEAST_MS } from "../model/format";
import { repeatText, WITH_OVERHEAD } from "../model/labels";
import type { Item } from "../model/scene";
import type { Group } from "../model/tree";
import type { ProfileData } from "../payload";

export interface Look extends Paint {
  /** The number at the top right: the annotation that is shown, else the time. */
  figure: string;
  /** The words at the right of the second line. */
  remark: string;
  /** Whether the node's link to its source is doubtful. */
  doubtful: boolean;
}

export class Looks {
  private readonly known = new Map<Group | number, Look>();

  constructor(
    readonly diagram: Diagram,
    readonly coloring: Coloring,
    readonly timed: ProfileData | undefined,
  ) {}

  of(item: Item): Look {
    const group = item.kind === "group" ? item.group : undefined;
    return cached(this.known, item.kind === "group" ? item.group : item.vertex, () => {
      const { coloring, timed } = this;
      const { model, stage, flow } = this.diagram;
      const nodes = item.kind === "group" ? item.group.members : [item.vertex].filter((v) => flow.isNode(v));
      // A class is looked for among the boxes inside, so that opening the module shows it.
      const paint = coloring.paint(stage, group && "swatches" in coloring.legend ? group.vertices : nodes);
      const figure = coloring.numeric ? (paint.text ?? "") : this.timeText(nodes);
      const bears = !coloring.numeric && !stage.profile && timed && overheadOf(timed, stage, nodes).length;
      return {
        ...paint,
        figure,
        remark: group ? (!coloring.numeric && paint.text) || repeatText(group) : bears ? WITH_OVERHEAD : "",
        doubtful: !group && nodes.some((node) => model.isDoubtful(stage, node)),
      };
    });
  }

  /** Time that was carried back from another stage is an estimate, and is marked as one. */
  private timeText(nodes: number[]): string {
    const { stage } = this.diagram;
    const times = stage.shownTimes(this.timed);
    if (!times || nodes.every((node) => times[node] === undefined)) return "";
    const ms = sum(nodes, (node) => times[node] ?? 0);
    return stage.profile
      ? formatCost(stage.profile, ms)
      : ms < LEAST_MS
        ? ""
        : formatCost(this.timed, ms, true);
  }
}
