import type { Pane } from "../board/pane";
import { clamp } from "../model/collections";
import { HEADER } from "../model/level";
import { type Item, isOpen } from "../model/scene";
import { nameOf, wordsOn } from "./spoken";

export interface Tip {
  pane: Pane;
  item: Item;
}

const WIDTH = 300;

/** The full name of the box under the pointer. */
export function Tooltip({ pane, item }: Tip) {
  const box = pane.onBoard(isOpen(item) ? { ...item, height: HEADER } : item);
  const board = pane.element.closest(".board") as HTMLElement;
  const left = clamp(box.x, 4, board.clientWidth - WIDTH - 4);
  const below = box.y + box.height + 110 < board.clientHeight;
  const place = below
    ? { top: `${box.y + box.height + 6}px` }
    : { bottom: `${board.clientHeight - box.y + 6}px` };
  const name = nameOf(pane, item);
  return (
    <div
      key={name}
      class="tooltip"
      role="tooltip"
      style={{ ...place, left: `${left}px`, maxWidth: `${WIDTH}px` }}
    >
      <b>{name.length > 160 ? `${name.slice(0, 160)}…` : name}</b>
      <span class="muted">
        {item.kind === "stub"
          ? "Read in many places, so its edges are left out. Click to go to its source."
          : wordsOn(pane, item)}
      </span>
    </div>
  );
}
