// The official client, driven from Python: a line of stdin is [method, ...arguments], and a line of stdout the result.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const {
    env,
    argv: [, , bothy],
  } = process,
  client = new Client({ name: "test", version: "1" });
await client.connect(
  bothy
    ? new StdioClientTransport({ command: bothy, args: ["mcp"], env })
    : new StreamableHTTPClientTransport(new URL("/mcp", env.BOTHY_URL), {
        requestInit: { headers: { authorization: `Bearer ${env.BOTHY_TOKEN}` } },
      }),
);
for await (const line of createInterface(process.stdin)) {
  const [method, ...given] = JSON.parse(line);
  console.log(
    JSON.stringify(
      await client[method](...given.map((each) => each ?? undefined)).catch((error) => ({ thrown: error.message })),
    ),
  );
}
await client.close();
