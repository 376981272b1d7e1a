import assert from "node:assert/strict";
import { test } from "node:test";
import { fails, sandboxFor, trustMocks } from "./support.mjs";

test("git", async (t) => {
  const sandbox = await sandboxFor(t),
    { git, files } = sandbox;
  const url = "https://git.test/private.git",
    login = { username: "robot", password: "password" };
  await trustMocks(sandbox);
  await fails(git.clone(url, { path: "a" }), "GitAuthError");
  await git.clone(url, { path: "a", ...login });
  await git.configureUser("Robot", "robot@example.com");
  assert.deepEqual([await git.getConfig("user.name"), await git.remoteGet("a", "origin")], ["Robot", url]);
  const first = (await git.branches("a")).currentBranch;
  await git.createBranch("a", "work");
  await files.write("a/README", "changed");
  await git.add("a");
  assert.equal((await git.status("a")).stagedCount, 1);
  await git.reset("a");
  await git.restore("a", { paths: ["README"] });
  assert((await git.status("a")).isClean);
  await fails(git.commit("a", "Nothing"), "CommandExitError");
  await fails(git.pull("a"), "GitUpstreamError");
  await files.write("a/new", "pushed");
  await git.add("a");
  await git.commit("a", "Add a file");
  await fails(git.push("a", { remote: "origin", branch: "work" }), "GitAuthError");
  await git.push("a", { branch: "work", ...login });
  await git.checkoutBranch("a", first);
  await git.deleteBranch("a", "work", { force: true });
  assert.deepEqual((await git.branches("a")).branches, [first]);

  await git.dangerouslyAuthenticate({ ...login, host: "git.test" });
  await git.init("b");
  await git.remoteAdd("b", "origin", url);
  await git.setConfig("pull.ff", "only", { scope: "local", path: "b" });
  await git.pull("b", { remote: "origin", branch: "work" });
  assert.equal(await files.read("b/new"), "pushed");
  for (const name of ["status", "branches", "add", "reset"]) await fails(git[name]("/tmp"), "CommandExitError");
  for (const name of ["checkoutBranch", "deleteBranch", "createBranch"])
    await fails(git[name]("b", "a b"), "CommandExitError");
});
