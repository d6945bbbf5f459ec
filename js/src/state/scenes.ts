/** The scenes of the panes, made anew only when the folding, the lining up or the panes change. */
import type { Diagram } from "../model/diagram";
import { lineUp } from "../model/line-up";
import type { Model } from "../model/model";
import type { Scene } from "../model/scene";
import type { Selection } from "./selection";

/** Counterparts further apart than this might not be in view together. */
const NEAR = 200;

const same = <T>(a: T[], b: T[]) => a.length === b.length && a.every((own, i) => own === b[i]);

export class Scenes {
  private natural: Scene[] = [];
  private lined: Scene[] = [];
  private selection: Selection | undefined;

  constructor(private readonly model: Model) {}

  of(diagrams: Diagram[], open: Set<string>, level: boolean, selection: Selection): Scene[] {
    const natural = diagrams.map((diagram) => diagram.scene(open));
    if (!level || diagrams.length < 2) return natural;
    const panes = diagrams.map((diagram, i) => ({ diagram, scene: natural[i] }));
    if (!same(natural, this.natural)) this.lined = lineUp(this.model, panes);
    else if (selection === this.selection) return this.lined;
    [this.natural, this.selection] = [natural, selection];

    // Where a compiler has reordered the work, not all can be level. The selection then goes first.
    const lit = diagrams.map((diagram) => diagram.drawn(selection.lit[diagram.stage.index]));
    const lead = diagrams.findIndex(({ stage }) => stage === selection.subject[0]?.stage);
    const eye = this.lined[lead]?.itemOf(lit[lead][0])?.y;
    if (eye === undefined) return this.lined;
    const isNear = (node: number, i: number) => Math.abs((this.lined[i].itemOf(node)?.y ?? eye) - eye) < NEAR;
    const near = lit.map((nodes, i) => nodes.find((node) => isNear(node, i)));
    if (selection.single && lit.some((nodes, i) => nodes.length && near[i] === undefined)) {
      const pinned = natural.map((scene, i) => scene.itemOf(near[i] ?? lit[i][0]));
      this.lined = lineUp(this.model, panes, pinned);
    }
    return this.lined;
  }
}
