/** One frame: all panes and the ribbons between them, on one canvas. */
import type { Pane } from "../board/pane";
import { tail } from "../model/labels";
import { HEADER } from "../model/level";
import { type Item, isOpen } from "../model/scene";
import { type Brush, drawBox, drawFarTitles, drawHeader, drawOpenGroup, TEXT_ZOOM } from "./boxes";
import { drawRibbons, type Ribbon } from "./ribbons";
import { type Pen, SMALL } from "./text";
import type { Theme } from "./theme";
import { drawWires } from "./wires";

/** With more boxes than this in a pane, wires would be a grey haze that takes long to draw. */
const MAX_WIRED_BOXES = 1200;
const TRAIL_HEIGHT = 18;

const isGroupItem = (item: Item): item is Item & { kind: "group" } => item.kind === "group";

export function paint(pen: Pen, theme: Theme, panes: Pane[], ribbons: Ribbon[][]): void {
  const { context } = pen;
  const inView = panes.map((pane) => pane.scene.itemsIn(pane.visibleArea()));
  const eachPane = (draw: (items: Item[], brush: Brush, pane: Pane) => void) =>
    panes.forEach((pane, i) => {
      const { frame, camera, looks, highlight, hovered } = pane;
      context.save();
      context.beginPath();
      context.rect(frame.x, frame.y, frame.width, frame.height);
      context.clip();
      context.translate(frame.x + camera.x, frame.y + camera.y);
      context.scale(camera.k, camera.k);
      pen.forget();
      draw(
        inView[i],
        { pen, theme, zoom: camera.k, area: pane.visibleArea(), looks, highlight, hovered },
        pane,
      );
      context.restore();
    });

  eachPane((items, brush) => {
    for (const item of items) if (isGroupItem(item) && isOpen(item)) drawOpenGroup(item, brush);
  });

  context.save();
  context.beginPath();
  context.rect(0, panes[0].frame.y, context.canvas.width, panes[0].frame.height);
  context.clip();
  context.fillStyle = `${theme.accent}26`;
  ribbons.forEach((between, i) => {
    drawRibbons(context, between, panes[i], panes[i + 1]);
  });
  context.restore();

  eachPane((items, brush, pane) => {
    if (items.length <= MAX_WIRED_BOXES) drawWires(pane.scene.wiresIn(brush.area), brush);
    for (const item of items) {
      if (isGroupItem(item) && isOpen(item)) drawHeader(item, brush);
      else drawBox(item, brush);
    }
    if (brush.zoom < TEXT_ZOOM) drawFarTitles(items, brush);
  });
  for (const pane of panes) {
    pane.minimap.draw(context, pane, theme);
    drawTrail(pen, theme, pane);
  }
}

/** Names the innermost open module whose header has left the top of the pane. */
function drawTrail(pen: Pen, theme: Theme, pane: Pane): void {
  const { context } = pen;
  const { frame } = pane;
  const area = pane.visibleArea();
  const crossing = pane.scene.itemsIn({ ...area, y: area.y + TRAIL_HEIGHT / pane.camera.k, height: 0 });
  const item = crossing.findLast((own) => isOpen(own) && own.y + HEADER / 2 < area.y);
  if (!item || !isGroupItem(item)) return;
  const covered = pane.scene.itemsIn({ ...area, height: TRAIL_HEIGHT / pane.camera.k });
  if (covered.some((own) => isOpen(own) && own.y + HEADER / 2 >= area.y)) return; // a header is there to read
  pen.forget();
  const text = tail(item.group.key, Math.floor((frame.width - 30) / 5.6));
  const [, width] = pen.fit(text, SMALL, frame.width - 24);
  context.beginPath();
  context.roundRect(frame.x + 7, frame.y + 0.5, width + 14, TRAIL_HEIGHT, 5);
  context.fillStyle = theme.page;
  context.fill();
  context.strokeStyle = theme.line;
  context.lineWidth = 1;
  context.stroke();
  pen.write(text, SMALL, theme.muted, frame.x + 14, frame.y + 13, frame.width - 24);
}
