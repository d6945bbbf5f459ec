// Builds the one bundle that both hosts use. With --check, fails if the committed one is stale.
import { readFile, writeFile } from "node:fs/promises";
import { build, transform } from "esbuild";

const TARGET = "../src/stagemap/view/app.js";
const MAX_BYTES = 300_000; // every widget instance sends the bundle to the browser again

const cssAsText = {
  name: "css-as-text",
  setup(bundler) {
    bundler.onLoad({ filter: /\.css$/ }, async ({ path }) => {
      const { code } = await transform(await readFile(path, "utf8"), { loader: "css", minify: true });
      return { contents: code, loader: "text" };
    });
  },
};

/** The licence of every package in the bundle. Packages with the same terms share one copy of them. */
async function notices(inputs) {
  const names = new Set(inputs.flatMap((path) => path.match(/node_modules\/([^/]+)/)?.[1] ?? []));
  const holders = new Map();
  for (const name of [...names].sort()) {
    const text = await readFile(`node_modules/${name}/LICENSE`, "utf8");
    const [, head, terms] = text.match(/^([\s\S]*?Copyright.*(?:\nCopyright.*)*)([\s\S]*)$/);
    const key = terms.trim().replace(/\s+/g, " ");
    holders.set(key, [...(holders.get(key) ?? []), `${name}: ${head.trim().replace(/\s+/g, " ")}`]);
  }
  const parts = [...holders].map(([terms, heads]) => `${heads.join("\n")}\n${terms}`);
  return `/*! stagemap (Apache-2.0), built from js/. It includes:\n\n${parts.join("\n\n")}\n*/\n`;
}

const result = await build({
  entryPoints: ["src/main.ts"],
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  legalComments: "none",
  metafile: true,
  write: false,
  plugins: [cssAsText],
});
const bundle = (await notices(Object.keys(result.metafile.inputs))) + result.outputFiles[0].text;
const size = Buffer.byteLength(bundle);

if (size > MAX_BYTES) throw new Error(`The bundle has ${size} bytes; the limit is ${MAX_BYTES}.`);
if (/<\/script|<!--/i.test(bundle)) throw new Error("The bundle cannot be inlined in a script element.");
if (!process.argv.includes("--check")) await writeFile(TARGET, bundle);
else if ((await readFile(TARGET, "utf8")) !== bundle) throw new Error(`${TARGET} is stale: npm run build`);
console.log(`${TARGET}: ${size} bytes`);
