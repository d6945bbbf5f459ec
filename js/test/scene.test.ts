/** Random stages, with cycles, several writers and interleaved modules, folded at random. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { Diagram } from "../src/model/diagram";
import { Model } from "../src/model/model";
import { type Item, isOpen } from "../src/model/scene";
import { titleOf } from "../src/model/titles";
import { ancestorsOf } from "../src/model/tree";
import type { StageData } from "../src/payload";
import { seeded } from "./random";

const MODULES = ["", "a", "a.x", "a.y", "a.y.0", "b", "b.0", "b.1", "c"];

function randomDiagram(below: (limit: number) => number): Diagram {
  const nodes = Array.from({ length: 1 + below(80) }, (_, node) => node);
  const tensors = [...nodes, nodes.length];
  let module = 0;
  const stage: StageData = {
    name: "random",
    format: "onnx",
    file: "random",
    compiled: below(2) === 0,
    parent: null,
    facts: {},
    operations: [
      ["Add", [], "elementwise"],
      ["Conv", [], "conv"],
    ],
    types: [["float32", [1, 8], null]],
    inputs: [0],
    outputs: [nodes.length],
    nodes: {
      name: nodes.map(String),
      operation: nodes.map(() => below(2)),
      inputs: nodes.map((node) =>
        Array.from({ length: below(3) + 1 }, () =>
          below(20) ? Math.max(0, node - below(5)) : below(tensors.length),
        ),
      ),
      outputs: nodes.map((node) => [below(15) ? node + 1 : 1 + below(nodes.length)]),
      precision: nodes.map(() => null),
      module: nodes.map(() => {
        if (!below(6)) module = below(MODULES.length);
        return below(12) ? module : null;
      }),
      stack: nodes.map(() => null),
      attributes: {},
      owner: {},
      fallback: [],
      views: {},
    },
    tensors: {
      name: tensors.map(String),
      role: tensors.map(() => "activation"),
      type: tensors.map(() => 0),
      label: {},
      value: {},
    },
  };
  const none = {
    relations: [],
    frames: [],
    stacks: [],
    profiles: [],
    findings: [],
    comparisons: [],
    annotations: [],
    warnings: [],
  };
  const model = new Model({ stages: [stage], modules: MODULES.map((path) => [path, null]), ...none });
  return new Diagram(model, model.stages[0], { shapes: false, constants: false });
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
    const scene = diagram.scene(new Set(tree.groups.filter(() => below(3)).map(({ key }) => key)));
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

test("a long kernel is titled by its costliest operators", () => {
  assert.equal(titleOf(["Conv", "Add", "Relu"]), "Conv + Add + Relu");
  assert.equal(titleOf(["Cast", "Add", "Mean", "Sub", "Mean", "Resh"]), "Add + 2×Mean + 3 more");
  const kernel = "Add Cast Mean Sub Mul Mean Add Sqrt Div Mul Cast Mul Add Resh";
  assert.equal(titleOf(kernel.split(" ")), "Add + LayerNorm + Reshape");
});
