import assert from "node:assert/strict";
import { test } from "node:test";
import { type Box, type Edge, type Layout, layOut } from "../src/layout";
import { seeded } from "./random";

const boxesOf = (count: number): Box[] => Array.from({ length: count }, () => ({ width: 100, height: 30 }));
const edgesOf = (pairs: number[][]): Edge[] => pairs.map(([from, to]) => ({ from, to }));

function randomGraph(seed: number): [Box[], Edge[]] {
  const below = seeded(seed);
  const boxes = boxesOf(2 + below(40)).map(() => ({ width: 40 + 2 * below(120), height: 16 + below(120) }));
  const edges = boxes.flatMap((_, to) =>
    Array.from({ length: to && below(4) }, () => ({ from: below(to), to })),
  );
  return [boxes, edges];
}

function rectsOf(boxes: Box[], { x, y }: Layout) {
  return boxes.map(({ width, height }, i) => ({
    left: x[i] - width / 2,
    right: x[i] + width / 2,
    top: y[i],
    bottom: y[i] + height,
  }));
}

test("nothing lays out as nothing", () => {
  assert.deepEqual(layOut([], []), { width: 0, height: 0, x: [], y: [], routes: [] });
});

test("boxes lie apart and inside the bounds", () => {
  for (let seed = 0; seed < 300; seed++) {
    const [boxes, edges] = randomGraph(seed);
    const layout = layOut(boxes, edges);
    const rects = rectsOf(boxes, layout);
    rects.forEach((a, i) => {
      assert.ok(
        a.left >= 0 && a.top >= 0 && a.right <= layout.width && a.bottom <= layout.height,
        `seed ${seed}`,
      );
      for (const b of rects.slice(0, i)) {
        assert.ok(
          a.right < b.left || b.right < a.left || a.bottom < b.top || b.bottom < a.top,
          `seed ${seed}`,
        );
      }
    });
  }
});

test("an edge runs down from its source to its target, through no box", () => {
  for (let seed = 0; seed < 300; seed++) {
    const [boxes, edges] = randomGraph(seed);
    const layout = layOut(boxes, edges);
    const rects = rectsOf(boxes, layout);
    edges.forEach(({ from, to }, i) => {
      const route = layout.routes[i];
      const [endX, endY] = route.slice(-2);
      assert.deepEqual(route.slice(0, 2), [layout.x[from], rects[from].bottom]);
      assert.ok(endY === rects[to].top && endX > rects[to].left && endX < rects[to].right, `seed ${seed}`);
      for (let j = 2; j < route.length; j += 2) {
        const [x0, y0, x1, y1] = route.slice(j - 2, j + 2);
        const crosses = (r: (typeof rects)[0]) =>
          y0 < r.bottom && y1 > r.top && Math.min(x0, x1) < r.right && Math.max(x0, x1) > r.left;
        assert.ok(y0 <= y1 && !rects.some(crosses), `seed ${seed}`);
      }
    });
  }
});

test("parallel branches stand side by side", () => {
  const { x, y } = layOut(
    boxesOf(6),
    edgesOf([
      [0, 1],
      [0, 2],
      [0, 3],
      [1, 4],
      [2, 4],
      [3, 5],
      [4, 5],
    ]),
  );
  assert.ok(y[1] === y[2] && y[2] === y[3]);
  assert.equal(new Set(x.slice(1, 4)).size, 3);
});

test("a side input stands just above its reader", () => {
  const { y } = layOut(
    boxesOf(5),
    edgesOf([
      [0, 2],
      [2, 3],
      [3, 4],
      [1, 4],
    ]),
  );
  assert.equal(y[1], y[3]);
});

test("edges that need not cross do not", () => {
  const { x } = layOut(
    boxesOf(6),
    edgesOf([
      [0, 5],
      [1, 4],
      [2, 3],
    ]),
  );
  const byX = (some: number[]) => some.toSorted((a, b) => x[a] - x[b]);
  assert.deepEqual(
    byX([0, 1, 2]).map((box) => 5 - box),
    byX([3, 4, 5]),
  );
});

test("a deep residual chain stays straight", () => {
  const count = 20_001;
  const chain = Array.from({ length: count - 1 }, (_, i) => [i, i + 1]);
  const skips = chain.filter(([i]) => i % 4 === 0).map(([i]) => [i, i + 4]);
  const { x, width } = layOut(boxesOf(count), edgesOf([...chain, ...skips]));
  assert.equal(new Set(x).size, 1);
  assert.ok(width < 150);
});

test("an unrolled loop whose steps are all collected at its end has short routes, through no box", () => {
  const steps = 3000;
  const pairs = Array.from({ length: steps - 1 }, (_, i) => [i, i + 1]);
  const collected = pairs.map(([i]) => [i, steps]);
  const boxes = boxesOf(steps + 1);
  const layout = layOut(boxes, edgesOf([...pairs, ...collected, [steps - 1, steps]]));
  const [longest, rects] = [layout.routes[pairs.length], rectsOf(boxes, layout)];
  assert.ok(layout.width < 5000 && layout.routes.every((route) => route.length < 1000));
  assert.ok(longest[1] === rects[0].bottom && longest.at(-1) === rects[steps].top);
  assert.ok(rects.every(({ right }) => right < longest[4]));
});

test("ports keep to the top and the bottom", () => {
  const port = (pin: Box["pin"]): Box => ({ width: 0, height: 0, pin });
  const { y, height } = layOut(
    [port("top"), ...boxesOf(3), port("bottom")],
    edgesOf([
      [1, 2],
      [2, 3],
      [0, 3],
      [1, 4],
    ]),
  );
  assert.deepEqual([y[0], y[4]], [0, height]);
});
