/** The panes as a PNG, with the titles and the legend that the page draws outside the canvas. */
import { paint } from "../draw/paint";
import { Pen } from "../draw/text";
import { fillOf } from "../draw/theme";
import { describeStage } from "../model/describe";
import { BOLD, PLAIN } from "../model/fonts";
import type { Board } from "./board";

const SCALE = 2;
const LEGEND_HEIGHT = 28;

export function takePicture({ canvas: screen, panes, ribbons, store, theme }: Board): Promise<Blob> {
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [screen.clientWidth * SCALE, (screen.clientHeight + LEGEND_HEIGHT) * SCALE];
  const context = canvas.getContext("2d") as CanvasRenderingContext2D;
  const pen = new Pen(context);
  context.fillStyle = theme.page;
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.scale(SCALE, SCALE);
  paint(pen, theme, panes, ribbons);

  pen.forget();
  for (const { frame, diagram } of panes) {
    const used = pen.write(diagram.stage.title, BOLD, theme.text, frame.x + 12, 20, frame.width / 2);
    pen.write(
      describeStage(diagram.stage),
      PLAIN,
      theme.muted,
      frame.x + used + 20,
      20,
      frame.width - used - 20,
    );
  }

  const { name, legend } = store.coloring;
  const y = screen.clientHeight + 18;
  let x = 12;
  const say = (text: string, font = PLAIN) => {
    x += pen.write(text, font, theme.text, x + 4, y, 200) + (text ? 12 : 0);
  };
  say(name, BOLD);
  if ("ramp" in legend) say(legend.low);
  for (const tint of "ramp" in legend ? legend.ramp : legend.swatches) {
    context.fillStyle = fillOf(tint, theme);
    context.fillRect(x, y - 10, 14, 12);
    x += 14;
    if ("name" in tint) say(String(tint.name));
  }
  if ("ramp" in legend) say(legend.high);
  return new Promise((resolve, reject) =>
    canvas.toBlob((blob) =>
      blob ? resolve(blob) : reject(new Error("The browser could not make the picture.")),
    ),
  );
}
