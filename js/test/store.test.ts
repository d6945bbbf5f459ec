import assert from "node:assert/strict";
import { test } from "node:test";
import { refs } from "../src/model/model";
import { search } from "../src/model/search";
import type { ViewState } from "../src/payload";
import { type Change, Store } from "../src/state/store";
import { chain, linked, payloadOf } from "./payloads";
import { seeded } from "./random";

const BLOCKS = 18;
const blocks = [...Array(BLOCKS).keys()];

/** Blocks of four nodes, which become two layers in `mid` and one in `end`. */
function storeOf(state: ViewState = {}): Store {
  const source = blocks.flatMap((i) =>
    ["conv", "norm", "softmax", "relu"].map((op) => `${op}_${2 * i + 1}:${op}:${i}`),
  );
  const stages = [
    chain("source", null, source),
    chain(
      "mid",
      0,
      blocks.flatMap((i) => [`a${i}:conv:${i}`, `b${i}:relu:${i}`]),
    ),
    chain(
      "end",
      1,
      blocks.map((i) => `k${i}:conv:${i}`),
    ),
  ];
  const relations = [
    linked(
      0,
      1,
      source.map((_, node) => [node, node >> 1, 0.9]),
    ),
    linked(
      1,
      2,
      blocks.flatMap((i) => [
        [2 * i, i, 1],
        [2 * i + 1, i, 0.5],
      ]),
    ),
  ];
  return new Store(
    payloadOf(
      stages,
      blocks.map((i) => `blocks.${i}`),
      relations,
    ),
    state,
    () => 300,
  );
}

test("a selection is followed through every stage, and probabilities multiply", () => {
  const store = storeOf();
  store.update({ selection: [["end", "k1"]] });
  assert.deepEqual(
    [...store.selection.odds[0]],
    [
      [4, 0.9],
      [5, 0.9],
      [6, 0.45],
      [7, 0.45],
    ],
  );
  assert.deepEqual([...store.selection.lit[1]], [2, 3]);
  assert.ok(store.open.has("blocks.1"));
});

test("each change is told once, with its kind, and no change is not told", () => {
  const store = storeOf();
  const kinds: Change["kind"][] = [];
  const stop = store.subscribe(({ kind }) => kinds.push(kind));
  store.update({
    selection: [
      ["source", "conv_1"],
      ["source", "no such node"],
    ],
    color_by: "precision",
  });
  store.update(store.state);
  store.update({ open: [] });
  store.update({ tab: "Source" });
  stop();
  store.update({ tab: "Charts" });
  assert.deepEqual(kinds, ["select", "fold", "other"]);
});

test("a state makes the same store again", () => {
  const store = storeOf();
  store.update({
    hidden: ["mid"],
    level: false,
    tab: "Source",
    source_lines: false,
    selection: [["mid", "b7"]],
  });
  store.update({ open: ["blocks.3"] });
  const again = storeOf(JSON.parse(JSON.stringify(store.state)));
  assert.deepEqual(again.state, store.state);
  assert.deepEqual(
    again.shownStages.map(({ name }) => name),
    ["source", "end"],
  );
});

test("a state that names what is not there falls back to the defaults", () => {
  const { state } = storeOf({
    hidden: ["gone"],
    color_by: "gone",
    timed: "gone",
    selection: [
      ["gone", "x"],
      ["mid", 999],
    ],
  });
  assert.deepEqual(
    [state.hidden, state.color_by, state.timed, state.selection],
    [[], "operation", undefined, []],
  );
});

test("all the nodes of a module are that module, which stays closed", () => {
  const store = storeOf();
  const [source] = store.stages;
  store.select(refs(source, source.nodesIn("blocks.9")));
  assert.deepEqual([store.selection.module, store.open.has("blocks.9")], ["blocks.9", false]);
  store.toggleSelected(source, [36]);
  assert.deepEqual(
    [store.selection.module, store.selection.refs.length, store.open.has("blocks.9")],
    [undefined, 3, true],
  );
});

test("counterparts stand level however the modules are folded, until that is turned off", () => {
  const store = storeOf();
  const tops = (i: number) => [4 * i, 2 * i, i].map((node, pane) => store.scenes[pane].itemOf(node)?.y);
  for (let seed = 0; seed < 30; seed++) {
    const below = seeded(seed);
    store.update({ open: ["blocks", ...blocks.filter(() => below(2)).map((i) => `blocks.${i}`)] });
    for (const i of blocks) assert.equal(new Set(tops(i)).size, 1, `seed ${seed}, block ${i}`);
  }
  store.update({ level: false });
  assert.equal(new Set(tops(BLOCKS - 1)).size, 3);
});

test("a selected node comes level with a counterpart that was moved far away", () => {
  const names = blocks.map((i) => `n${i}:conv:`);
  const moved = linked(
    0,
    1,
    blocks.map((i) => [i, (i + BLOCKS - 1) % BLOCKS]),
  );
  const store = new Store(
    payloadOf([chain("a", null, names), chain("b", 0, names)], [], [moved]),
    {},
    () => 300,
  );
  const isLevel = () => store.scenes[0].itemOf(0)?.y === store.scenes[1].itemOf(BLOCKS - 1)?.y;
  assert.ok(!isLevel());
  store.update({ selection: [["a", "n0"]] });
  assert.ok(isLevel());
});

test("a number in a search is the module's before it is part of a name", () => {
  const store = storeOf();
  const first = (typed: string) => search(store.model, store.diagram, typed).hits[0].text;
  assert.deepEqual(["softmax 17", "blocks.17 softmax", "softmax 1", "softmax_17"].map(first), [
    "softmax_35",
    "softmax_35",
    "softmax_3",
    "softmax_17",
  ]);
});
