import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { Sandbox } from "e2b";
import { all, eventually } from "../support.mjs";
import { fails, out, sandboxFor } from "./support.mjs";

test("files are written and read in every form", async (t) => {
  const { files } = await sandboxFor(t),
    big = randomBytes(5 << 20);
  const forms = [
    [new Blob([big])],
    [new Blob([big]).stream()],
    [new Blob([big]), { gzip: true }],
    [big.buffer, { useOctetStream: true }],
  ];
  for (const [at, [data, options]] of forms.entries()) {
    assert.equal((await files.write(`new/${at}`, data, options)).path, `/home/user/new/${at}`);
    assert(big.equals(await files.read(`~/new/${at}`, { format: "bytes", gzip: true })));
  }
  assert(big.equals(Buffer.concat(await all(await files.read("new/0", { format: "stream" })))));
  const many = [
    { path: 'a/é "q" +%20&.txt', data: "\ufeffa\r\n--\r\n" },
    { path: "/tmp/empty", data: "" },
  ];
  assert.deepEqual(
    (await files.writeFiles(many)).map(({ name, type }) => [name, type]),
    [
      ['é "q" +%20&.txt', "file"],
      ["empty", "file"],
    ],
  );
  assert.deepEqual(
    [(await files.read(many[0].path, { format: "blob" })).size, await files.read("/tmp/empty")],
    [10, ""],
  );
  await files.write("zeros", new Blob([Buffer.alloc(3 << 20)]), { gzip: true });
  assert.equal((await files.getInfo("zeros")).size, 3 << 20);

  await files.write("/root/a", "root's", { user: "root" });
  await fails(files.read("/root/a"), "SandboxError", /403/);
  await fails(files.write("/root/a", new Blob([big])), "SandboxError", /403/);
  await fails(files.read("absent"), "FileNotFoundError");
  await fails(files.read("new"), "InvalidArgumentError");
  await fails(files.writeFiles([{ path: "new", data: "" }]), "InvalidArgumentError");
  await fails(files.read("a", { user: "absent" }), "AuthenticationError");
  await fails(files.write("b", "", { metadata: { a: "b" } }), "SandboxError", /keeps no `metadata`/);
});

test("directories", async (t) => {
  const sandbox = await sandboxFor(t),
    { files } = sandbox;
  assert.deepEqual([await files.makeDir("d/e/f"), await files.makeDir("d")], [true, false]);
  await out(sandbox, "printf abc >d/a; chmod 640 d/a; touch -d @1000 d/a; ln -s a d/link; cd d/e/f; touch $(seq 1200)");
  const listed = async (depth) =>
    (await files.list("d", { depth })).map(({ path, type }) => `${path.slice(13)} ${type}`);
  assert.deepEqual([await listed(2), (await listed(3)).length], [["a file", "e dir", "e/f dir", "link symlink"], 1204]);
  const { size, mode, permissions, owner, group, modifiedTime } = await files.getInfo("d/a");
  assert.deepEqual(
    [size, mode, permissions, owner, group, +modifiedTime],
    [3, 0o640, "-rw-r-----", "user", "user", 1e6],
  );
  assert.equal((await files.getInfo("d/link")).symlinkTarget, "a");
  assert.equal((await files.rename("d/a", "new/b")).path, "/home/user/new/b");
  for (const path of ["d", "absent"]) await files.remove(path);
  assert.deepEqual(
    [await files.exists("d"), await files.exists("new/b"), await files.exists("new/b/c")],
    [false, true, false],
  );
  for (const name of ["list", "getInfo"]) await fails(files[name]("d"), "FileNotFoundError");
  await fails(files.rename("d", "e"), "FileNotFoundError");
  await fails(files.makeDir("new/b"), "InvalidArgumentError");
  await fails(files.remove("/etc/passwd"), "SandboxError", /permission/i);
  await fails(files.exists("a", { user: "absent" }), "AuthenticationError");
});

test("a watch", async (t) => {
  const sandbox = await sandboxFor(t),
    { files } = sandbox,
    seen = [];
  await files.makeDir("w/sub");
  const note = ({ type, name, entry }) => seen.push(`${type} ${name}${entry ? "+" : ""}`);
  const handle = await files.watchDir("w", note, { recursive: true, includeEntry: true });
  await files.write("w/sub/a", "1");
  await eventually(() => seen.length === 2);
  await out(sandbox, "cd w; chmod 600 sub/a; sleep 0.3; mv sub/a b; sleep 0.3; rm b");
  await eventually(() => seen.includes("remove b"));
  await handle.stop();
  assert.deepEqual(seen.slice(0, 2), ["create sub/a+", "write sub/a+"]);
  assert.deepEqual(
    seen.slice(2).map((each) => each.replace("+", "")),
    ["chmod sub/a", "rename sub/a", "create b", "remove b"],
  );
  await fails(files.watchDir("absent", note), "FileNotFoundError");
  await fails(files.watchDir("/etc/passwd", note), "InvalidArgumentError");
  assert.equal(
    (await new Promise((onExit) => files.watchDir("w", note, { timeoutMs: 1500, onExit }))).name,
    "TimeoutError",
  );
});

for (const form of ["one URL for all", "subdomains"])
  test(`signed URLs, with ${form}`, async (t) => {
    const { E2B_SANDBOX_URL } = process.env;
    t.after(() => Object.assign(process.env, { E2B_SANDBOX_URL }));
    if (form === "subdomains") delete process.env.E2B_SANDBOX_URL;
    const [sandbox, other] = [await sandboxFor(t), await sandboxFor(t)];
    const post = async (url, name) => {
      const body = new FormData();
      body.append("file", new Blob(["é"]), name);
      return (await fetch(url, { method: "POST", body })).status;
    };
    assert.deepEqual(
      [await post(await sandbox.uploadUrl("a b+"), "other"), await post(await sandbox.uploadUrl(), "named")],
      [200, 200],
    );
    assert.deepEqual([await out(sandbox, "ls"), await out(other, "ls")], ["a b+\nnamed\n", ""]);
    const url = await (await Sandbox.connect(sandbox.sandboxId)).downloadUrl("a b+", { useSignatureExpiration: 60 });
    assert.equal(url.includes(sandbox.sandboxId), form === "subdomains");
    const response = await fetch(url);
    assert.deepEqual([await response.text(), response.headers.get("content-security-policy")], ["é", "sandbox"]);
    const status = async (url, options) => (await fetch(url, options)).status;
    const asRoot = { headers: { authorization: `Basic ${btoa("root:")}` } };
    assert.equal(await status(await sandbox.downloadUrl("/etc/shadow"), asRoot), 403);
    assert.equal(await status(await sandbox.downloadUrl("/etc/shadow", { user: "root" })), 200);
    for (const wrong of [
      url.replace("a+b", "named"),
      `${url}0`,
      `${url}&username=root`,
      await sandbox.downloadUrl("named", { useSignatureExpiration: -5 }),
    ])
      assert.equal(await status(wrong), 401, wrong);
    assert.equal(await post(url, "a"), 401);
    await sandbox.kill();
    assert.equal(await status(url), form === "subdomains" ? 502 : 401);
  });
