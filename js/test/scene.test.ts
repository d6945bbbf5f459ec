/** Random stages, with cycles, several writers and interleaved modules, folded at random. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { Diagram } from "../src/model/diagram";
import { Model } from "../src/model/model";
import { type Item, isOpen } from "../src/model/scene";
import { ancestorsOf } from "../src/model/tree";
import { chain, payloadOf } from "./payloads";
import { seeded } from "./random";

const MODULES = ["", "a", "a.x", "a.y", "a.y.0", "b", "b.0", "b.1", "c"];

function randomDiagram(below: (limit: number) => number): Diagram {
  const nodes = Array.from({ length: 1 + below(80) }, (_, node) => node);
  const stage = chain(
    "random",
    null,
    nodes.map((node) => `${node}:${below(2) ? "conv" : "elementwise"}:`),
  );
  let module = 0;
  stage.compiled = below(2) === 0;
  stage.schedule = below(8) === 0;
  stage.nodes.inputs = nodes.map((node) =>
    Array.from({ length: below(3) + 1 }, () =>
      below(20) ? Math.max(0, node - below(5)) : below(nodes.length + 1),
    ),
  );
  stage.nodes.outputs = nodes.map((node) => [below(15) ? node + 1 : 1 + below(nodes.length)]);
  stage.nodes.dependence = nodes.map(() => (below(8) ? 2 : 0));
  stage.nodes.module = nodes.map(() => {
    if (!below(6)) module = below(MODULES.length);
    return below(12) ? module : null;
  });
  const model = new Model(payloadOf([stage], MODULES));
  return new Diagram(model, model.stages[0], { shapes: false, constants: false }, 256);
}

const holds = (a: Item, b: Item) =>
  a.x <= b.x && a.y < b.y && a.x + a.width >= b.x + b.width && a.y + a.height >= b.y + b.height;
const apart = (a: Item, b: Item) =>
  a.x + a.width <= b.x || b.x + b.width <= a.x || a.y + a.height <= b.y || b.y + b.height <= a.y;

test("every node has a box inside its open modules, nothing overlaps, and every edge is drawn", () => {
  for (let seed = 0; seed < 400; seed++) {
    const below = seeded(seed);
    const diagram = randomDiagram(below);
    const { flow, tree } = diagram;
    const natural = diagram.scene(new Set(tree.groups.filter(() => below(3)).map(({ key }) => key)));
    // All of this must also hold once space has been added to line the scene up with another.
    const tops = [...new Set(natural.items.map(({ y }) => y))].sort((a, b) => a - b).filter(() => !below(3));
    const gaps = tops.map((from, i) => ({ from, shift: 50 * i + below(50) }));
    const scene = seed % 2 ? natural.stretched(gaps, natural.height + 50 * gaps.length) : natural;
    for (const vertex of flow.order) {
      const item = scene.itemOf(vertex) as Item;
      for (const group of ancestorsOf(tree.parentOf[vertex])) {
        const outer = scene.itemOf(group) as Item;
        assert.ok(outer === item || holds(outer, item), `seed ${seed}`);
      }
    }
    scene.items.forEach((b, i) => {
      for (const a of scene.items.slice(0, i))
        assert.ok(apart(a, b) || (isOpen(a) && holds(a, b)), `seed ${seed}`);
    });
    for (const arrow of flow.incoming.flat()) {
      if (scene.itemOf(arrow.from) === scene.itemOf(arrow.to)) continue;
      const wires = scene.wires.filter(({ arrows }) => arrows.includes(arrow));
      wires.sort((a, b) => a.points[1] - b.points[1]);
      assert.ok(wires[0].starts && wires[wires.length - 1].ends, `seed ${seed}`);
      wires.slice(1).forEach(({ points }, i) => {
        assert.deepEqual(points.slice(0, 2), wires[i].points.slice(-2), `seed ${seed}`);
      });
    }
  }
});

test("a module's box, its search hit and its details count the same nodes", () => {
  for (let seed = 0; seed < 200; seed++) {
    const diagram = randomDiagram(seeded(seed));
    for (const key of diagram.tree.byKey.keys())
      assert.equal(diagram.sizeOf(key), diagram.nodesIn(key).length, `seed ${seed}`);
  }
});
