/** Lays out the inside of one open group. Open groups within it come first, and count as boxes with ports. */
import { type Box, type Edge, type Layout, layOut } from "../layout";
import { cached, distinct } from "./collections";
import type { Diagram } from "./diagram";
import type { Arrow } from "./flow";
import { counted } from "./format";
import { evenWidths, groupLabel, type Label, nodeLabel, stubLabel, terminalLabel } from "./labels";
import { type Group, isGroup } from "./tree";

export type Content =
  | { kind: "node" | "input" | "output"; vertex: number }
  | { kind: "group"; group: Group; level: Level | undefined }
  | { kind: "stub"; vertex: number; tensor: number };

export interface Level {
  width: number;
  height: number;
  /** Where the layout's origin lies in the group's box. */
  left: number;
  top: number;
  layout: Layout;
  /** What each box of the layout holds. A port holds nothing. */
  cells: ((Content & { label: Label }) | undefined)[];
  links: { from: number; to: number; arrows: Arrow[] }[];
  /** The offset from the box's centre at which each net (see `netOf`) enters or leaves. */
  entries: Map<number, number>;
  exits: Map<number, number>;
}

export const HEADER = 24;
/** For ", part 1 of 2" in a header. */
const PART_WIDTH = 64;
const PADDING = 12;

/** A net is the arrows from one vertex. They cross a group's border at one point, its port. */
const netOf = (arrow: Arrow) => (arrow.reversed ? -1 - arrow.from : arrow.from);

export class Levels {
  /** Repeated blocks have equal sizes and edges, and so share one layout. */
  private readonly layouts = new Map<string, Layout>();
  private readonly levels = new Map<Group, { level: Level; inner: (Level | undefined)[] }>();

  constructor(private readonly diagram: Diagram) {}

  /** The same object for as long as nothing inside the group opens or closes. */
  of(group: Group, open: ReadonlySet<string>): Level {
    const inner = group.children.map((c) => (isGroup(c) && open.has(c.key) ? this.of(c, open) : undefined));
    const known = this.levels.get(group);
    if (known?.inner.every((level, i) => level === inner[i])) return known.level;
    const level = this.build(group, inner);
    this.levels.set(group, { level, inner });
    return level;
  }

  private build(group: Group, inner: (Level | undefined)[]): Level {
    const { flow } = this.diagram;
    const boxes: Box[] = [];
    const cells: Level["cells"] = [];
    const addBox = (box: Box, cell?: Level["cells"][number]) => {
      cells.push(cell);
      return boxes.push(box) - 1;
    };
    const addCell = (content: Content, label: Label, { width, height }: Box = label) =>
      addBox({ width, height }, { ...content, label });

    const edges: Edge[] = [];
    const links: Level["links"] = [];
    const seen = new Map<string, Arrow[]>();
    const levelAt = (box: number) => (cells[box]?.kind === "group" ? cells[box].level : undefined);
    const connect = (from: number, to: number, arrow: Arrow) => {
      const fromX = levelAt(from)?.exits.get(netOf(arrow));
      const toX = cells[to] ? levelAt(to)?.entries.get(netOf(arrow)) : 0;
      cached(seen, `${from} ${to} ${fromX} ${toX} ${arrow.reversed}`, () => {
        edges.push({ from, to, fromX, toX });
        return links[links.push({ from, to, arrows: [] }) - 1].arrows;
      }).push(arrow);
    };

    const boxOf = new Map(group.vertices.map((vertex) => [vertex, -1]));
    const addPorts = (pin: Box["pin"], crossing: Arrow[]) =>
      new Map(distinct(crossing.map(netOf)).map((net) => [net, addBox({ width: 0, height: 0, pin })]));
    const arriving = group.vertices.flatMap((vertex) => flow.incoming[vertex]);
    const leaving = group.vertices.flatMap((vertex) =>
      flow.outgoing[vertex].filter(({ to }) => !boxOf.has(to)),
    );
    const entries = addPorts(
      "top",
      arriving.filter(({ from }) => !boxOf.has(from)),
    );

    const contents = group.children.map((child, i) => this.describe(child, group, inner[i]));
    evenWidths(
      contents.flatMap(([{ kind }, label], i) => (!inner[i] && /node|group/.test(kind) ? label : [])),
    );
    group.children.forEach((child, i) => {
      const vertices = isGroup(child) ? child.vertices : [child];
      const stubs = (isGroup(child) ? [] : (flow.stubsInto.get(child) ?? [])).map((arrow) => {
        const tensor = arrow.tensor as number;
        const label = stubLabel(flow.stage.tensor(tensor).name);
        return { arrow, box: addCell({ kind: "stub", vertex: arrow.from, tensor }, label) };
      });
      const box = addCell(...contents[i], inner[i]);
      for (const vertex of vertices) boxOf.set(vertex, box);
      for (const stub of stubs) connect(stub.box, box, stub.arrow);
      const cut = inner[i] ? [] : vertices.flatMap((vertex) => flow.stubsFrom.get(vertex) ?? []);
      const away = cut.filter(({ to }) => boxOf.get(to) !== box).length;
      if (away) contents[i][1].tag = `+${counted(away, "use")}`;
    });

    const exits = addPorts("bottom", leaving);
    for (const arrow of arriving) {
      const from = boxOf.get(arrow.from) ?? (entries.get(netOf(arrow)) as number);
      const to = boxOf.get(arrow.to) as number;
      if (from !== to) connect(from, to, arrow);
    }
    for (const arrow of leaving)
      connect(boxOf.get(arrow.from) as number, exits.get(netOf(arrow)) as number, arrow);

    const layout = group.parent
      ? cached(this.layouts, JSON.stringify([boxes, edges]), () => layOut(boxes, edges))
      : layOut(boxes, edges);
    const header = group.parent ? groupLabel(this.diagram, group).width + (group.part ? PART_WIDTH : 0) : 0;
    const width = Math.max(header, layout.width + 2 * PADDING);
    const top = group.parent ? HEADER + (entries.size ? 0 : 6) : 0;
    const offsets = (ports: Map<number, number>) =>
      new Map([...ports].map(([net, box]) => [net, layout.x[box] - layout.width / 2]));
    return {
      width,
      height: top + layout.height + (exits.size ? 9 : PADDING),
      left: (width - layout.width) / 2,
      top,
      layout,
      cells,
      links,
      entries: offsets(entries),
      exits: offsets(exits),
    };
  }

  private describe(child: Group | number, parent: Group, level: Level | undefined): [Content, Label] {
    const { diagram } = this;
    const { flow } = diagram;
    if (isGroup(child)) return [{ kind: "group", group: child, level }, groupLabel(diagram, child)];
    if (flow.isNode(child)) return [{ kind: "node", vertex: child }, nodeLabel(diagram, child, parent)];
    return [{ kind: flow.isInput(child) ? "input" : "output", vertex: child }, terminalLabel(diagram, child)];
  }
}
