// Writes the console's files to the directory that it is given. make-bundle runs it.
import { readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";

const out = process.argv[2];
const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const { metafile } = await build({
  entryPoints: ["src/main.tsx", "src/style.css", "src/icon.svg"],
  outdir: out,
  entryNames: "[name]-[hash]",
  publicPath: "/console/assets",
  loader: { ".svg": "copy" },
  // The SDK's files get these copies too, so that the bundle has one of each.
  alias: Object.fromEntries(["@bufbuild/protobuf", "@connectrpc/connect"].map((name) => [name, name])),
  bundle: true,
  splitting: true,
  format: "esm",
  target: "es2022",
  minify: true,
  metafile: true,
  logLevel: "warning",
});

function madeFrom(_, source) {
  const [path] = Object.entries(metafile.outputs).find(
    ([, output]) => (output.entryPoint ?? Object.keys(output.inputs)[0]) === `src/${source}`,
  );
  return `"/console/assets/${basename(path)}"`;
}
writeFileSync(`${out}/index.html`, readFileSync("src/index.html", "utf8").replace(/"\.\/([\w.]+)"/g, madeFrom));

const notices = Object.keys(dependencies)
  .filter((name) => name !== "esbuild")
  .map((name) => {
    const { version, license } = JSON.parse(readFileSync(`node_modules/${name}/package.json`, "utf8"));
    const text = license === "MIT" ? readFileSync(`node_modules/${name}/LICENSE`, "utf8") : "";
    return `${name} ${version}: ${license}\n\n${text}`;
  });
writeFileSync(`${out}/licenses.txt`, notices.join("\n"));
