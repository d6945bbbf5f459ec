import assert from "node:assert/strict";
import { test } from "node:test";
import { titleOf } from "../src/model/titles";

test("a title leads with the work that matters", () => {
  for (const [operators, title] of [
    ["Conv Add Relu", "Conv + Add + Relu"],
    ["Gath Gath Mul Fc", "MatMul + 2×Gather + Mul"],
    ["Mean Gath Softmax Fc", "MatMul + Mean + 2 more"],
    ["Add Sqrt Div Mul Mul Mul Add Slic Tran Resh Add", "Normalize + Add + 3 more"],
    ["Add Mean Sub Mul Mean Add Sqrt Div Mul Mul Add", "Add + LayerNorm"],
  ]) {
    assert.equal(titleOf(operators.split(" ")), title);
  }
});
