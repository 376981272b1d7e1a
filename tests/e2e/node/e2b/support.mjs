import assert from "node:assert/strict";
import { Sandbox } from "e2b";

/** One that is killed after the test. */
export async function sandboxFor(t, options = {}, Kind = Sandbox) {
  const sandbox = await Kind.create(options);
  t.after(() => sandbox.kill());
  return sandbox;
}

export const out = async (sandbox, command, options) => (await sandbox.commands.run(command, options)).stdout;

export const fails = (promise, name, message = /./) => assert.rejects(promise, { name, message });

export function trustMocks(sandbox) {
  const command = 'echo "$CA" >/usr/local/share/ca-certificates/mock.crt && update-ca-certificates';
  return sandbox.commands.run(command, { user: "root", envs: { CA: process.env.MOCK_CA } });
}
