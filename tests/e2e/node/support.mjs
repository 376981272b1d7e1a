import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const unique = (prefix) => `${prefix}-${randomUUID().slice(0, 8)}`;
export const text = (bytes) => Buffer.from(bytes).toString();

export async function all(items) {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

export async function eventually(probe) {
  for (const deadline = Date.now() + 30_000; !(await probe()); await sleep(50))
    assert(Date.now() < deadline, String(probe));
}

/** A new directory with those files. */
export function tree(files = {}) {
  const root = mkdtempSync("tree-");
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content);
  }
  return root;
}

/** Relays TCP to the cluster, and resets a connection once it has carried `cutAfterBytes`. */
export async function flakyProxy(t) {
  const open = new Set();
  const proxy = { cutAfterBytes: Infinity, cuts: 0, cut: () => open.forEach((socket) => socket.resetAndDestroy()) };
  const server = createServer((near) => {
    const far = connect(new URL(process.env.BOTHY_URL).port, "127.0.0.1");
    let carried = 0;
    open.add(near);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from
        .on("error", () => {})
        .on("close", () => (open.delete(near), to.destroy()))
        .pipe(to);
      from.on("data", ({ length }) => {
        if ((carried += length) > proxy.cutAfterBytes && open.delete(near))
          proxy.cuts += Boolean(near.resetAndDestroy());
      });
    }
  });
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  t.after(() => (server.close(), proxy.cut()));
  return Object.assign(proxy, { url: `https://localhost:${server.address().port}` });
}
