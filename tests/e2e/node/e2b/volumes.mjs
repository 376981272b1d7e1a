import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { Sandbox, Volume } from "e2b";
import { all, unique } from "../support.mjs";
import { fails, out, sandboxFor } from "./support.mjs";

test("a volume's files, before, while and after a sandbox has it", async (t) => {
  const name = unique("data"),
    volume = await Volume.create(name),
    { volumeId } = volume,
    big = randomBytes(3 << 20);
  await fails(Volume.create(name), "VolumeError", /409/);
  assert.deepEqual([await Volume.list(), (await Volume.getInfo(volumeId)).name], [[{ volumeId, name }], name]);
  const written = await volume.writeFile("/a/b.txt", "first");
  assert.deepEqual(
    [written.path, written.type, written.size, written.uid, written.mode],
    ["/a/b.txt", "file", 5, 1000, 0o644],
  );
  await fails(volume.writeFile("/a/b.txt", "again"), "VolumeError", /409/);
  await volume.writeFile("big", new Blob([big]).stream(), { uid: 0, gid: 7, mode: 0o600 });
  assert(big.equals(await volume.readFile("big", { format: "bytes" })));
  assert(big.equals(Buffer.concat(await all(await volume.readFile("/big", { format: "stream" })))));
  await fails(volume.makeDir("/x/y"), "VolumePathNotFoundError");
  assert.equal((await volume.makeDir("/x/y", { force: true, mode: 0o700 })).mode, 0o700);
  const { uid, gid, mode } = await volume.updateMetadata("/big", { mode: 0o640 });
  assert.deepEqual([uid, gid, mode], [0, 7, 0o640]);

  const sandbox = await sandboxFor(t, { volumeMounts: { "/mnt/data": volume } });
  assert.deepEqual((await sandbox.getInfo()).volumeMounts, [{ name, path: "/mnt/data" }]);
  assert.equal(await out(sandbox, "cd /mnt/data; cat a/b.txt; ln -s b.txt a/link"), "first");
  await volume.writeFile("../../a/b.txt", "second", { force: true });
  assert.deepEqual(
    [await sandbox.files.read("/mnt/data/a/b.txt"), (await volume.getInfo("/a/link")).target],
    ["second", "b.txt"],
  );
  await fails(Sandbox.create({ volumeMounts: { "/data": name } }), "SandboxError", /409/);
  await fails(Sandbox.create({ volumeMounts: { "/data": "absent" } }), "SandboxError", /absent/);
  await fails(Volume.destroy(volumeId), "VolumeError", /409/);
  await sandbox.kill();

  const again = await Volume.connect(volumeId);
  await again.remove("/x");
  assert.deepEqual(
    (await again.list("/", { depth: 2 })).map(({ path }) => path),
    ["/a", "/a/b.txt", "/a/link", "/big"],
  );
  assert.deepEqual([await again.exists("/x"), await again.readFile("/a/link")], [false, "second"]);
  for (const call of ["list", "getInfo", "readFile", "remove", "updateMetadata"])
    await fails(again[call]("/x", {}), "VolumePathNotFoundError");
  assert.deepEqual([await Volume.destroy(volumeId), await Volume.destroy(volumeId)], [true, false]);
  await fails(Volume.connect(volumeId), "VolumeNotFoundError");
  await fails(Volume.list({ apiKey: "wrong" }), "AuthenticationError");
});
