/** Where the cameras go when the selection or the folding changes. */
import { clamp, least } from "../model/collections";
import { READING_ZOOM } from "../model/opening";
import { boundsOf, type Item, isOpen, type Rect } from "../model/scene";
import type { Group } from "../model/tree";
import type { Camera, Pane } from "./pane";

const MARGIN = 26;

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
  const heldY = rect.y < 0 && rect.height > item.height * k + 1 ? MARGIN : y;
  pane.jump({ x: rect.x + rect.width / 2 - (item.x + item.width / 2) * k, y: heldY - item.y * k, k });
}

/** The same module in another pane. */
export function twinOf(pane: Pane, group: Group): Group | undefined {
  const twins = pane.diagram.groupsOf(group.key);
  return twins.includes(group) ? group : least(twins, (twin) => -twin.vertices.length);
}

/** The lit boxes that fit in the pane together, starting from the first. */
export function litArea(pane: Pane, k: number): Rect | undefined {
  const { lit, selected } = pane.highlight;
  const items = [...(selected.size ? selected : lit)];
  if (!items.length) return undefined;
  const room = (pane.frame.height - 2 * MARGIN) / k;
  const whole = boundsOf(items);
  if (whole.height <= room) return whole;
  // Too far apart to see at once: show those around the one that takes longest.
  const weight = (item: Item) => (pane.looks.of(item).tint?.strength ?? 0) + item.height / 100;
  const main = least(items, (item) => -weight(item)) as Item;
  const { y: top } = boundsOf(items.filter((item) => Math.abs(item.y - main.y) < room / 2));
  const near = boundsOf(items.filter(({ y }) => y >= top && y < top + room));
  return { ...near, height: Math.min(near.height, room) };
}

/** A camera that shows `area` with its middle as near as possible to height `eyeY` of the pane. */
export function showing(pane: Pane, area: Rect, k: number, eyeY: number): Camera {
  const { width, height } = pane.frame;
  const half = (area.height * k) / 2;
  const middle = clamp(eyeY, MARGIN + half, height - MARGIN - half);
  const camera = pane.centred({ x: 0, y: middle - half - area.y * k, k });
  const seen = pane.inPane(area, camera);
  const shift =
    seen.width > width
      ? width / 2 - seen.x - seen.width / 2
      : clamp(0, 4 - seen.x, width - 4 - seen.x - seen.width);
  return { ...camera, x: camera.x + Math.round(shift) };
}

export function readingZoom(pane: Pane): number {
  return pane.destination.k < 0.45 ? READING_ZOOM : pane.destination.k;
}

export function isInView(pane: Pane, area: Rect): boolean {
  const { x, y, width, height } = pane.inPane(area, pane.destination);
  const middle = x + width / 2;
  return y >= 0 && y + height <= pane.frame.height && middle > 0 && middle < pane.frame.width;
}
