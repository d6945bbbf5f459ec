/** Clicks, hovering and the wheel in a pane. Dragging and zooming are the viewport's. */
import { CHEVRON_WIDTH } from "../draw/boxes";
import { HEADER } from "../model/level";
import { refs } from "../model/model";
import { type Item, isOpen } from "../model/scene";
import type { Board } from "./board";
import type { Pane } from "./pane";

const LINE_PIXELS = 16;

export function listen(board: Board, pane: Pane, signal: AbortSignal): void {
  const { element } = pane;
  const on = <K extends keyof HTMLElementEventMap>(
    type: K,
    handle: (event: HTMLElementEventMap[K]) => void,
  ) => element.addEventListener(type, handle, { signal, passive: false });

  /** An open group answers only on its header, so that its inside is free for dragging and deselecting. */
  const target = (event: MouseEvent) => {
    const hit = pane.hit(event);
    return hit && (!isOpen(hit.item) || hit.y < HEADER) ? hit : undefined;
  };

  let pressed: ReturnType<typeof target>;
  on("click", (event) => {
    element.focus({ preventScroll: true });
    const { store } = board;
    const { stage } = pane.diagram;
    if (event.detail > 1) {
      const folded = pressed && pressed.x < CHEVRON_WIDTH;
      if (event.detail === 2 && pressed?.item.kind === "group" && !folded)
        store.toggleGroup(pressed.item.group, stage);
      if (pressed?.item.kind === "group") return;
    }
    pressed = target(event);
    const adds = event.shiftKey || event.metaKey || event.ctrlKey;
    if (!pressed) {
      if (!adds) store.select([], stage);
    } else if (pressed.item.kind === "group" && pressed.x < CHEVRON_WIDTH)
      store.toggleGroup(pressed.item.group, stage);
    else if (adds) store.toggleSelected(stage, pane.diagram.nodesOf(pressed.item));
    else choose(board, pane, pressed.item);
  });

  on("pointermove", (event) => board.hover(pane, event.buttons ? undefined : target(event)?.item));
  on("pointerleave", () => board.hover(pane, undefined));

  on("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) {
      event.preventDefault();
      return;
    }
    // The notebook keeps scrolling until the user has clicked into the view, and again at the graph's ends.
    if (!board.events.ownsWheel()) {
      board.events.hint("Click the graph to scroll it. Ctrl + wheel zooms.");
      return;
    }
    const unit = event.deltaMode ? -LINE_PIXELS : -1;
    const [dx, dy] = event.shiftKey && !event.deltaX ? [event.deltaY, 0] : [event.deltaX, event.deltaY];
    board.hover(pane, undefined);
    if (board.cameras.panBy(pane, dx * unit, dy * unit)) event.preventDefault();
  });
}

export function choose(board: Board, pane: Pane, item: Item): void {
  const { diagram } = pane;
  board.store.select(refs(diagram.stage, diagram.nodesOf(item)), diagram.stage);
}
