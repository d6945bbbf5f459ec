/** Mouse and keys in a pane. Dragging and zooming are d3-zoom's. */
import { CHEVRON_WIDTH } from "../draw/boxes";
import { least } from "../model/collections";
import { HEADER } from "../model/level";
import { refs } from "../model/model";
import { type Item, isOpen } from "../model/scene";
import type { Board } from "./board";
import type { Pane } from "./pane";

export const ZOOM_STEP = 1.4;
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
    if (!board.ownsWheel()) {
      board.hint("Click the graph to scroll it. Ctrl + wheel zooms.");
      return;
    }
    const unit = event.deltaMode ? -LINE_PIXELS : -1;
    const [dx, dy] = event.shiftKey && !event.deltaX ? [event.deltaY, 0] : [event.deltaX, event.deltaY];
    board.hover(pane, undefined);
    if (pane.panBy(dx * unit, dy * unit)) event.preventDefault();
  });

  on("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const action = keyActions(board, pane).get(
      (event.shiftKey && event.key.length > 1 ? "Shift+" : "") + event.key,
    );
    if (!action) return;
    event.preventDefault();
    action();
  });
}

function choose(board: Board, pane: Pane, item: Item): void {
  const { diagram } = pane;
  board.store.select(refs(diagram.stage, diagram.nodesOf(item)), diagram.stage);
}

function keyActions(board: Board, pane: Pane): Map<string, () => void> {
  const { store } = board;
  const { scene, diagram, highlight, frame } = pane;
  const { flow, stage, tree } = diagram;
  const current = [...highlight.selected].at(-1) ?? [...highlight.lit][0];
  const selectable = (item: Item) => item.kind === "node" || (item.kind === "group" && !isOpen(item));
  const centre = (item: Item) => item.x + item.width / 2;

  const go = (options: (from: Item) => Item[]) => () => {
    const inView = () => scene.itemsIn(pane.visibleArea()).filter(selectable);
    const next = current
      ? least(
          options(current).filter(selectable),
          (i) => Math.abs(i.y - current.y) + Math.abs(centre(i) - centre(current)),
        )
      : least(inView(), (item) => item.y);
    if (next) choose(board, pane, next);
  };
  const along = (down: boolean) =>
    go((from) => {
      const own = new Set(diagram.nodesOf(from));
      const ends = [...own].flatMap((v) =>
        down ? flow.outgoing[v].map((a) => a.to) : flow.incoming[v].map((a) => a.from),
      );
      return ends.flatMap((vertex) => (own.has(vertex) ? [] : (scene.itemOf(vertex) ?? [])));
    });
  const beside = (side: number) =>
    go((from) => {
      const row = scene.itemsIn({ x: 0, y: from.y, width: scene.level.width, height: from.height });
      return row.filter((item) => side * (centre(item) - centre(from)) > 0);
    });
  const across = (side: number) => () => {
    const next = board.panes[board.panes.indexOf(pane) + side];
    if (!next) return;
    next.element.focus({ preventScroll: true });
    const { nodes } = next.highlight;
    if (nodes.size) store.select(refs(next.diagram.stage, nodes), next.diagram.stage);
  };
  const fold = () => current?.kind === "group" && store.toggleGroup(current.group, stage);
  const leave = () => {
    const around =
      current && (current.kind === "group" ? current.group.parent : tree.parentOf[current.vertex]);
    if (!around?.parent) return;
    store.select(refs(stage, around.vertices), stage);
    store.toggleGroup(around, stage);
  };
  const enterOrFollow = () => {
    const first = current?.kind === "group" && isOpen(current) && scene.itemOf(current.group.vertices[0]);
    if (first) choose(board, pane, first);
    else along(true)();
  };
  return new Map<string, () => void>([
    ["ArrowDown", enterOrFollow],
    ["ArrowUp", along(false)],
    ["ArrowLeft", beside(-1)],
    ["ArrowRight", beside(1)],
    ["Shift+ArrowLeft", across(-1)],
    ["Shift+ArrowRight", across(1)],
    ["Enter", fold],
    [" ", fold],
    ["Backspace", leave],
    ["Escape", () => store.select([], stage)],
    ["PageDown", () => pane.panBy(0, -0.8 * frame.height)],
    ["PageUp", () => pane.panBy(0, 0.8 * frame.height)],
    ["Home", () => pane.glide(pane.home(pane.camera.k))],
    [
      "End",
      () => pane.glide(pane.centred({ x: 0, y: -scene.level.height * pane.camera.k, k: pane.camera.k })),
    ],
    ["+", () => pane.zoomBy(ZOOM_STEP)],
    ["=", () => pane.zoomBy(ZOOM_STEP)],
    ["-", () => pane.zoomBy(1 / ZOOM_STEP)],
    ["0", () => pane.fit()],
  ]);
}
