import assert from "node:assert/strict";
import { resolve } from "node:path";
import { test } from "node:test";
import { Sandbox, Template, waitForFile, waitForPort, waitForProcess, waitForTimeout, waitForURL } from "e2b";
import { eventually, tree, unique } from "../support.mjs";
import { fails, out, sandboxFor } from "./support.mjs";

const context = (files) => Template({ fileContextPath: resolve(tree(files)) });

test("a template is built, cached, tagged, built upon and started", async (t) => {
  const name = unique("app"),
    logs = [];
  const template = context({ "site/index.html": "served", "a b.txt": "a", "c.txt": "c" })
    .fromBaseImage()
    .setEnvs({ QUOTED: 'a "b" \\c', PATH: "/opt/bin:$PATH" })
    .setWorkdir("/home/user/app")
    .copy("site", "www")
    .copyItems([{ src: "*.txt", dest: "/srv/", user: "root", mode: 0o600 }])
    .makeDir("one/two")
    .rename("one", "three")
    .makeSymlink("www", "link")
    .remove("three/two", { recursive: true })
    .gitClone("http://git.test/public.git", "cloned")
    .runCmd("[[ $PATH = /opt/bin:/* ]] &&\necho built by $(whoami) | tee /by", { user: "root" })
    .setUser("root")
    .setUser("user")
    .setStartCmd("sleep 0.5; exec python -m http.server -d link 8000", waitForPort(8000));
  const options = {
    tags: ["default", "v1"],
    cpuCount: 2,
    memoryMB: 256,
    onBuildLogs: (entry) => logs.push(entry.toString()),
  };
  const built = await Template.build(template, name, options);
  assert.equal(logs.filter((line) => line.endsWith("built by root")).length, 1, logs.join("\n"));
  const sandbox = await sandboxFor(t, { template: `${name}:v1` });
  assert.equal(await (await fetch(`https://${sandbox.getHost(8000)}/`)).text(), "served");
  assert.equal(
    await out(sandbox, 'echo "$QUOTED" $PWD * $(cat cloned/README); stat -c "%n %U %a" /srv/*; stat -c %U www/*'),
    'a "b" \\c /home/user/app cloned link three www from git\n/srv/a b.txt root 600\n/srv/c.txt root 600\nuser\n',
  );
  const { cpuCount, memoryMB, templateId } = await sandbox.getInfo();
  assert.deepEqual([cpuCount, memoryMB, templateId], [2, 256, `${name}:v1`]);

  logs.length = 0;
  const again = await Template.build(template, `${name}:v2`, { onBuildLogs: options.onBuildLogs });
  assert(logs.some((line) => line.includes("Skipping upload")) && logs.some((line) => line.endsWith("(cached)")));
  assert.deepEqual(await Template.assignTags(`${name}:v2`, "stable"), { buildId: again.buildId, tags: ["stable"] });
  await Template.removeTags(name, ["v1", "v2"]);
  assert.deepEqual(
    (await Template.getTags(built.templateId)).map(({ tag, buildId }) => [tag, buildId]),
    [
      ["default", built.buildId],
      ["stable", again.buildId],
    ],
  );
  assert.deepEqual([await Template.exists(name), await Template.aliasExists("absent")], [true, false]);
  for (const call of [
    () => Template.getTags("absent"),
    () => Template.assignTags("absent", "a"),
    () => Template.removeTags(name, "v1"),
  ])
    await fails(call(), "TemplateError", /404/);

  const child = Template()
    .skipCache()
    .fromTemplate(name)
    .runCmd("touch child")
    .setReadyCmd(waitForURL("http://localhost:8000/"));
  const begun = await Template.buildInBackground(child, `${name}-child`);
  await eventually(async () => (await Template.getBuildStatus(begun)).status === "ready");
  assert.equal(
    await out(await sandboxFor(t, { template: begun.name }), "ls child /by; curl -s localhost:8000"),
    "/by\nchild\nserved",
  );
  await fails(Template.getBuildStatus({ ...begun, buildId: "absent" }), "BuildError", /404/);
});

test("a template from a registry's image gets E2B's user", async (t) => {
  const name = unique("small"),
    { MOCK_IMAGE } = process.env;
  const template = context({ a: "copied" }).fromDockerfile(`FROM ${MOCK_IMAGE}\r\nCOPY a /a\r\nRUN id -un >/by\r\n`);
  await Template.build(template, name);
  const { files } = await sandboxFor(t, { template: name });
  assert.deepEqual([await files.read("/a"), await files.read("/by")], ["copied", "root\n"]);
  const { path } = await files.write("mine", "");
  assert.deepEqual([path, (await files.getInfo(path)).owner], ["/home/user/mine", "user"]);
});

test("a build that fails or is refused says why", async () => {
  const logs = [],
    build = (template, name = "failing") =>
      Template.build(template, name, { onBuildLogs: ({ message }) => logs.push(message) });
  await fails(build(Template().runCmd("printf 'no end'; exit 3")), "BuildError", /3/);
  assert(logs.includes("no end") && !(await Template.exists("failing")));
  await fails(Sandbox.create("failing"), "SandboxError", /not found/);
  await fails(build(Template(), "Not A Name"), "BuildError", /400/);
  await fails(build(Template().setUser("a\nRUN b")), "BuildError", /step 1.*cannot be a user/);
  await fails(
    build(Template().fromTemplate("mcp-gateway").addMcpServer("exa")),
    "BuildError",
    /'mcp-gateway' not found/,
  );
  const container = Template()
    .fromTemplate("devcontainer")
    .betaDevContainerPrebuild("/a")
    .betaSetDevContainerStart("/a");
  await fails(build(container), "BuildError", /'devcontainer' not found/);
  for (const template of [
    Template().fromImage("a", { username: "a", password: "b" }),
    Template().fromAWSRegistry("a", { accessKeyId: "a", secretAccessKey: "b", region: "c" }),
    Template().fromGCPRegistry("a", { serviceAccountJSON: {} }),
  ])
    await fails(build(template), "BuildError", /501.*bothy secret set/);
});

test("the helpers that only write a name or a command, for which there is no registry here", async () => {
  for (const kind of ["Debian", "Ubuntu", "Fedora", "Alpine", "Arch", "Python", "Node", "Bun"])
    assert.match(Template.toDockerfile(Template()[`from${kind}Image`]()), new RegExp(`^FROM \\S*${kind}\\S*\n$`, "i"));
  const installs = Template().pipInstall("a").npmInstall("a").bunInstall("a").aptInstall("a");
  assert.deepEqual(
    JSON.parse(await Template.toJSON(installs)).steps.map(({ type }) => type),
    Array(4).fill("RUN"),
  );
  assert.deepEqual(
    [waitForFile("a"), waitForProcess("a"), waitForTimeout(1)].map((each) => each.getCmd().split(" ")[0]),
    ["[", "pgrep", "sleep"],
  );
});
