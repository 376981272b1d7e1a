"""The official MCP client, in Node, behind a few methods."""

import contextlib
import json
import subprocess

from harness import BOTHY, ROOT


class Agent:
    def __init__(self, process):
        self.process = process

    def ask(self, *call):
        print(json.dumps(call), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def tools(self):
        return {tool["name"]: tool for tool in self.ask("listTools")["tools"]}

    def result(self, tool, **arguments):
        return self.ask("callTool", {"name": tool, "arguments": arguments})

    def __call__(self, tool, fails=False, **arguments):
        """The text of its result."""
        result = self.result(tool, **arguments)
        assert result.get("isError") == fails, result
        return result["content"][0]["text"]


@contextlib.contextmanager
def connected(cluster, transport, token=None):
    """`transport` is http or stdio."""
    env = {**cluster.env, "BOTHY_TOKEN": token or cluster.token, "NODE_EXTRA_CA_CERTS": cluster.ca}
    with subprocess.Popen(["node", ROOT / "tests/e2e/node/mcp-client.mjs", *[BOTHY] * (transport == "stdio")], env=env,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Agent(process)
