import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, test } from "node:test";
import { Client } from "bothy";
import { all, eventually, flakyProxy, text, tree, unique } from "./support.mjs";

const sound = new Client(),
  box = await sound.sandbox();
after(() => box.close());

async function flaky(t, settings) {
  const proxy = await flakyProxy(t),
    client = new Client({ url: proxy.url, ...settings });
  t.after(() => client.close());
  return { proxy, client, workspace: client.workspace(box.id) };
}

test("a command's input and output are whole through many breaks, and it runs once", async (t) => {
  const { proxy, workspace } = await flaky(t),
    noise = randomBytes(30_000_000),
    mark = unique("m");
  proxy.cutAfterBytes = 9_000_000;
  const command = await workspace.exec(`echo >>${mark}; cat`, { stdin: noise });
  assert(noise.equals((await command.wait({ check: true })).stdoutData));
  assert(command.reconnects >= 3);
  assert.equal(await box.files.readText(mark), "\n");
});

test("kept output, events and a build's log go on where they broke", async (t) => {
  const { proxy, client, workspace } = await flaky(t),
    expected = (await box.run("seq 300000")).stdout;
  const { id } = await box.spawn("seq 300000");
  const project = unique("p"),
    source = await sound.blobs.pack(tree({ "bothy.yaml": "steps: {a: {run: seq 300000; sleep 1}}" }));
  proxy.cutAfterBytes = 500_000;
  assert.equal((await workspace.process(id).result()).stdout, expected);
  assert(proxy.cuts >= 2);

  proxy.cutAfterBytes = Infinity;
  const events = client.api.event.watch({ project: (await sound.api.project.create({ name: project })).project.name });
  await events.next();
  const { build } = await sound.builds.create({ project, source }),
    parts = [];
  await client.builds.wait(build.id, { onLog: (_, part) => parts.push(text(part)) === 2 && proxy.cut() });
  assert.equal(parts.join(""), expected);
  const types = [];
  for await (const { event } of events) if (event && types.push(event.type) === 2) break;
  assert.deepEqual(types, ["build.created", "build.succeeded"]);
  await sound.api.project.delete({ project });
});

test("a one-shot sandbox is not run again after a break", async (t) => {
  const { proxy, client } = await flaky(t),
    command = await client.exec("sleep 60");
  proxy.cut();
  await assert.rejects(command.wait(), { reason: "CONNECTION_LOST" });
});

test("content is sent again if it can be had again, and a file is never left in part", async (t) => {
  const { proxy, workspace } = await flaky(t),
    noise = randomBytes(3_000_000),
    path = unique("f");
  proxy.cutAfterBytes = 1_000_000;
  await assert.rejects(workspace.files.write(path, [noise].values()), { reason: "CONNECTION_LOST" });
  assert(!(await box.files.exists(path)));
  const writing = workspace.files.write(path, noise);
  await eventually(() => proxy.cuts >= 2);
  proxy.cutAfterBytes = Infinity;
  assert.equal((await writing).sizeBytes, noise.length);
});

test("a rate's refusal is waited out, unless retries are off", async () => {
  const { tenant, secret } = await sound.api.tenant.create({
    name: unique("t"),
    createKey: true,
    quota: { requestsPerSecond: 2 },
  });
  const ask = (client) => Promise.all([1, 2, 3, 4, 5].map(() => all(client.workspaces.list())));
  await assert.rejects(
    ask(new Client({ token: secret, retryForMs: 0 })),
    (error) => error.reason === "RATE_LIMITED" && error.retryAfterMs > 0,
  );
  assert.equal((await ask(sound.withToken(secret))).length, 5);
  await sound.api.tenant.delete({ tenant: tenant.name });
});

test("a wrong address, certificate or token is named, and a closed client ends its calls", async (t) => {
  const { proxy, client, workspace } = await flaky(t),
    identify = (settings) => new Client(settings).api.token.identify();
  await assert.rejects(identify({ url: "https://localhost:1" }), { reason: "CONNECTION_LOST" });
  await assert.rejects(identify({ token: "two words" }), { reason: "INVALID_ARGUMENT" });
  await assert.rejects(identify({ url: proxy.url, caFile: "/etc/ssl/certs/ca-certificates.crt" }), {
    reason: "UNTRUSTED_CERTIFICATE",
  });
  assert.throws(
    () => new Client({ url: "https://me:hunter2@host" }),
    (error) => !error.message.includes("hunter2"),
  );
  const command = await workspace.exec("sleep 60", { resumeWindowMs: 1 });
  client.close();
  await assert.rejects(command.wait(), { reason: "CANCELED" });
});
