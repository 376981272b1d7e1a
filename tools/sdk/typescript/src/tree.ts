// Local files and directories: as messages, and as a build's source.
import { createReadStream, existsSync, readFileSync } from "node:fs";
import { lstat, readdir, readlink, stat } from "node:fs/promises";
import { basename, join, posix } from "node:path";
import dockerignore from "@balena/dockerignore";
import { Pack } from "tar";
import { piecesOf } from "./content.js";
import type { Data } from "./content.js";
import type { FilePart } from "./generated/types.js";
import type { Input } from "./values.js";

/** Of every file in a source, so that the same files give the same bytes on any machine. */
const SOURCE_TIME = new Date("1980-01-01T00:00:00Z");

/** @internal */
export async function* contentParts(head: Input<FilePart>, data: Data): AsyncGenerator<Input<FilePart>> {
  let held: Input<FilePart> | undefined;
  for await (const content of piecesOf(data)) {
    if (held) yield { ...held, more: true };
    held = held ? { content } : { ...head, content };
  }
  yield held ?? head;
}

/** @internal A link at the root is followed. Beneath it links stay links, and sockets, pipes and devices are left out. */
export async function* treeParts(local: string, path: string, look = stat): AsyncGenerator<Input<FilePart>> {
  const found = await look(local),
    head = { path, mode: found.mode & 0o7777, modifyTime: found.mtime };
  if (found.isSymbolicLink()) yield { ...head, type: "symlink", linkTarget: await readlink(local) };
  if (found.isFile()) yield* contentParts(head, createReadStream(local, { highWaterMark: 256 << 10 }));
  if (!found.isDirectory()) return;
  yield { ...head, type: "directory" };
  for (const name of await readdir(local)) yield* treeParts(join(local, name), `${path}/${name}`, lstat);
}

interface Patterns {
  covers(path: string): boolean;
  takesBack: boolean;
}

function readPatterns(path: string): Patterns {
  const text = existsSync(path) ? new TextDecoder().decode(readFileSync(path)) : "";
  const make = dockerignore as unknown as typeof dockerignore.default; // Its types are those of an ES module.
  const list = make({ ignorecase: false }).add(text);
  return { covers: (each) => list.ignores(each), takesBack: /^\s*!/m.test(text) };
}

/** A Dockerfile and its list are always among them, since the cluster reads those. */
async function listSource(root: string, given: string | undefined): Promise<string[]> {
  const dockerfile = given && posix.normalize(given),
    own = `${dockerfile ?? ""}.dockerignore`;
  const dockerList = existsSync(join(root, own)) ? own : ".dockerignore";
  const lists = [".bothyignore", ...(dockerfile ? [dockerList] : [])].map((name) => readPatterns(join(root, name)));
  const found: string[] = [];
  for (let waiting = [""], parent; (parent = waiting.pop()) !== undefined;) {
    for (const entry of await readdir(join(root, parent), { withFileTypes: true })) {
      const path = parent + entry.name;
      const isNeeded = dockerfile && (path === dockerList || `${dockerfile}/`.startsWith(`${path}/`));
      const covering = isNeeded ? [] : lists.filter((list) => list.covers(path));
      if (basename(path) === ".git") continue;
      if (!covering.length && (entry.isFile() || entry.isDirectory() || entry.isSymbolicLink())) found.push(path);
      if (entry.isDirectory() && covering.every((list) => list.takesBack)) waiting.push(`${path}/`);
    }
  }
  return found.sort();
}

/** @internal As a tar file. */
export async function* packSource(root: string, dockerfile: string | undefined): AsyncGenerator<Uint8Array> {
  const paths = await listSource(root, dockerfile);
  const archive = new Pack({ cwd: root, noDirRecurse: true, portable: true, mtime: SOURCE_TIME, strict: true });
  for (const path of paths) archive.add(path);
  yield* archive.end();
}
