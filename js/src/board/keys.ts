/** The keys that walk, fold and move a pane. */
import { least } from "../model/collections";
import { refs } from "../model/model";
import { type Item, isOpen } from "../model/scene";
import type { Board } from "./board";
import { ZOOM_STEP } from "./cameras";
import { centred, home } from "./framing";
import type { Pane } from "./pane";
import { choose } from "./pointer";

/** Acts on a key, in the pane that has the focus or else in the active one. */
export function pressKey(board: Board, event: KeyboardEvent): void {
  const pane = board.panes.find(({ element }) => element === event.composedPath()[0]) ?? board.active;
  const action = keyActions(board, pane).get(
    (event.shiftKey && event.key.length > 1 ? "Shift+" : "") + event.key,
  );
  if (!action) return;
  event.preventDefault();
  action();
}

function keyActions(board: Board, pane: Pane): Map<string, () => void> {
  const { store, cameras } = board;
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
      const own = new Set(from.kind === "group" ? from.group.vertices : diagram.nodesOf(from));
      const ends = [...own].flatMap((v) =>
        down ? flow.outgoing[v].map((a) => a.to) : flow.incoming[v].map((a) => a.from),
      );
      return ends.flatMap((vertex) => (own.has(vertex) ? [] : (scene.itemOf(vertex) ?? [])));
    });
  const beside = (side: number) =>
    go((from) => {
      const row = scene.itemsIn({ x: 0, y: from.y, width: scene.width, height: from.height });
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
    store.select(refs(stage, around.members), stage);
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
    ["PageDown", () => cameras.panBy(pane, 0, -0.8 * frame.height)],
    ["PageUp", () => cameras.panBy(pane, 0, 0.8 * frame.height)],
    ["Home", () => cameras.glide(pane, home(pane, pane.camera.k))],
    ["End", () => cameras.glide(pane, centred(pane, -Infinity, pane.camera.k))],
    ["+", () => cameras.zoomBy(pane, ZOOM_STEP)],
    ["=", () => cameras.zoomBy(pane, ZOOM_STEP)],
    ["-", () => cameras.zoomBy(pane, 1 / ZOOM_STEP)],
    ["0", () => cameras.fit(pane)],
  ]);
}
