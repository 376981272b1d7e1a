// For test_scenario.py.
import { Client } from "bothy";
import { eventually } from "./support.mjs";

const workspace = await new Client().workspaces.create({ name: "first", egress: { allow: ["pypi"] } });
await workspace.files.upload(`${process.argv[2]}/.`);
for (const command of ["sh install", "python -m unittest"]) await workspace.run(command, { check: true });
await workspace.services.create({
  name: "app",
  spec: { shell: "sh serve", readiness: { port: 8000 } },
  waitReady: true,
});
await workspace.snapshots.create({ name: "working" });
const fork = await workspace.fork({ name: "second", snapshot: "working" });
await fork.waitForPort(8000);
await eventually(async () => Number((await workspace.cost()).amount));
console.log((await fork.routes.create({ port: 8000, public: true })).route.url, (await workspace.cost()).amount);
