/** A canvas says nothing to a screen reader, so each box in view gets an empty element that does. */
import type { Pane } from "../board/pane";
import { repeatText } from "../model/labels";
import { fitted, type Item, isOpen } from "../model/scene";
import { ancestorsOf } from "../model/tree";

const MOST_BOXES = 200;

export function describeBoxes(pane: Pane): void {
  const { element, highlight, diagram } = pane;
  const items = pane.scene.itemsIn(pane.visibleArea()).filter((item) => item.kind !== "stub");
  const boxes = items.slice(0, MOST_BOXES).map((item, i) => {
    const box = document.createElement("div");
    const { x, y, width, height } = pane.inPane(isOpen(item) ? item : fitted(item, pane.visibleArea()));
    const parent = item.kind === "group" ? item.group.parent : diagram.tree.parentOf[item.vertex];
    box.id = `box-${diagram.stage.index}-${i}`;
    box.role = "treeitem";
    box.title = nameOf(pane, item); // not aria-label, or a node named "search" would be found as the search box
    box.ariaLevel = `${ancestorsOf(parent).length + 1}`;
    box.ariaSelected = `${highlight.selected.has(item)}`;
    box.ariaCurrent = `${highlight.lit.has(item)}`;
    if (item.kind === "group") box.ariaExpanded = `${isOpen(item)}`;
    box.setAttribute("aria-description", wordsOn(pane, item));
    box.style.cssText = `left:${x}px;top:${y}px;width:${width}px;height:${height}px`;
    return box;
  });
  element.replaceChildren(...boxes);
  element.setAttribute(
    "aria-activedescendant",
    boxes.findLast((box) => box.ariaSelected === "true")?.id ?? "",
  );
}

export function nameOf({ diagram: { stage, flow } }: Pane, item: Item): string {
  if (item.kind === "group") return item.group.key;
  if (item.kind === "stub") return stage.tensor(item.tensor).name;
  return flow.isNode(item.vertex) ? stage.nameOf(item.vertex) : stage.tensor(flow.tensorOf(item.vertex)).name;
}

/** What the box shows, with its colour in words. */
export function wordsOn({ looks, diagram: { stage } }: Pane, item: Item): string {
  const { title, subtitle, tag = "" } = item.label;
  const { figure, remark, text, doubtful } = looks.of(item);
  const words = [title, subtitle, figure, tag, remark, item.kind === "group" && repeatText(item.group), text];
  if (item.kind === "node")
    words.push(stage.fallback.has(item.vertex) && "fallback", doubtful && "doubtful link");
  return [...new Set(words)].filter(Boolean).join(" · ");
}
