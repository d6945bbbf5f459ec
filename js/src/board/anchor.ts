/** Keeps what the user is looking at in its place while the scene around it changes. */
import { least } from "../model/collections";
import { type Item, isOpen, type Rect } from "../model/scene";
import type { Group } from "../model/tree";
import { CLEARANCE } from "./framing";
import type { Pane } from "./pane";

/** Something in a pane, and where it stood before the scene changed. */
export interface Anchor {
  thing: Group | number;
  rect: Rect;
}

/** What the user is looking at: the given thing if it is in view, else the box nearest the middle. */
export function findAnchor(pane: Pane, preferred: Group | number | undefined): Anchor | undefined {
  const area = pane.visibleArea();
  const inView: Item[] = pane.scene.itemsIn(area).filter((item) => item.kind !== "stub");
  const chosen = preferred === undefined ? undefined : pane.scene.itemOf(preferred);
  // At the top of the graph, it is the top that stays.
  const eyeY = area.y <= 0 ? 0 : area.y + area.height / 2;
  const distance = (item: Item) => Math.abs(item.y - eyeY) + (isOpen(item) ? 1e6 : 0);
  const item = chosen && inView.includes(chosen) ? chosen : least(inView, distance);
  if (!item) return undefined;
  const thing = item.kind !== "group" ? item.vertex : item === chosen ? (preferred as Group) : item.group;
  return { thing, rect: pane.inPane(item) };
}

/** Moves the camera so that the anchor stands where it stood. */
export function holdAnchor(pane: Pane, { thing, rect }: Anchor): void {
  const first = typeof thing === "number" ? thing : thing.vertices[0];
  const item = pane.scene.itemOf(thing) ?? pane.scene.itemOf(pane.diagram.drawn([first])[0]);
  if (!item) return;
  const { k } = pane.camera;
  const y = isOpen(item) ? rect.y : Math.max(rect.y, Math.min(0, rect.y + rect.height - item.height * k));
  // A module that began above the pane and has closed would otherwise be out of sight.
  const heldY = rect.y < 0 && rect.height > item.height * k + 1 ? CLEARANCE : y;
  pane.jump({ x: rect.x + rect.width / 2 - (item.x + item.width / 2) * k, y: heldY - item.y * k, k });
}

/** The same module in another pane. */
export function twinOf(pane: Pane, group: Group): Group | undefined {
  const twins = pane.diagram.groupsOf(group.key);
  return twins.includes(group) ? group : least(twins, (twin) => -twin.vertices.length);
}
