"""The MCP server, through the official client on both transports."""

import base64
import functools
import json
import re
import subprocess

import pytest
from cli_tools import started
from edge_tools import MIB, bearer, fetch
from harness import ROOT, eventually, unique
from mcp_tools import connected


@pytest.fixture(scope="module", params=["http", "stdio"])
def agent(request, cluster):
    with connected(cluster, request.param) as made:
        yield made


@pytest.fixture
def use(agent, workspace):
    return functools.partial(agent, workspace=workspace)


def test_the_manual_names_each_tool_and_each_describes_its_parameters(agent):
    tools, page = agent.tools(), (ROOT / "docs/mcp.md").read_text()
    assert set(tools) == {name for row in re.findall(r"(?m)^\| (`.*?) \|", page) for name in re.findall(r"\w+", row)}
    assert all(each["description"] for tool in tools.values() for each in tool["inputSchema"]["properties"].values())
    assert tools["read_file"]["annotations"]["readOnlyHint"] and tools["restore"]["annotations"]["destructiveHint"]


def test_an_agent_goes_from_nothing_to_a_live_url(cluster, agent, tmp_path):
    name = unique("site")
    use = functools.partial(agent, workspace=name)
    assert f"{name} is running" in use("create_workspace", memory_mib=256) and name in agent("list_workspaces")
    use("write_files", files={"app/main.py": "import http.server as s\ns.test(s.SimpleHTTPRequestHandler, prot=8000)\n",
                              "app/index.html": "first"})
    assert "unexpected keyword" in use("start_service", fails=True, command="python main.py", cwd="app", port=8000)
    use("edit_file", path="app/main.py", old_text="prot", new_text="port")
    url = re.search(r"https://\S+", use("start_service", command="python main.py", cwd="app", port=8000))[0]
    assert fetch(cluster, url).status == 401
    link = use("share_link", port=8000, minutes=5).split()[0]
    assert fetch(cluster, link, "-L", "-c", tmp_path / "jar").body == b"first"
    eventually(lambda: "GET /" in use("logs", service="app"), "its log")

    use("snapshot", snapshot="good")
    use("write_files", files={"app/index.html": "second"})
    use("fork_workspace", new_name=f"{name}-2")
    use("restore", snapshot="good")
    assert [agent("read_file", workspace=each, path="app/index.html") for each in (name, f"{name}-2")] == ["1\tfirst",
                                                                                                           "1\tsecond"]
    assert url in use("start_service", command="python main.py", cwd="app", port=8000, public=True)
    assert fetch(cluster, url).body == b"first"
    use("allow_hosts", hosts=["pypi"])
    use("stop", service="app")
    for part in url, "may reach pypi", "app is stopped", "snapshot good", "USD this month":
        assert part in use("get_workspace")
    for each in name, f"{name}-2":
        agent("delete_workspace", workspace=each)
    assert use("exec", fails=True, command="true").startswith("WORKSPACE_NOT_FOUND: ")


def test_long_output_is_cut_in_the_middle_and_the_rest_can_be_read(use):
    whole = "".join(f"{n}\n" for n in range(1, 20001))
    text = use("exec", command=r"seq 20000; printf '\033[31mred\033[0m \377' >&2; exit 3")
    assert text.startswith("Exit code 3\n--- stdout\n1\n") and text.endswith("20000\n--- stderr\nred \ufffd\n")
    cut, size, process, offset = re.search(r"(\d+) of (\d+) bytes.*process_id=(\w+) stream=stdout offset_bytes=(\d+)",
                                           text).groups()
    assert len(text) < 12_500 and (int(cut), int(size)) == (len(whole) - 12_000, len(whole))
    read, more = whole[:int(offset)], True
    while more:
        page, more, offset = re.fullmatch(r"(?s)(.*)\n\[(There is more)?[^[]*=(\d+)\]\n",
                                          use("logs", process_id=process, offset_bytes=int(offset))).groups()
        read += page
    assert read == whole


def test_a_slow_command_goes_on_and_can_be_waited_for_or_stopped(use):
    process = re.search(r"still running. Give process_id=(\w+)",
                        use("exec", command="echo begun; sleep 60", wait_seconds=0))[1]
    eventually(lambda: "begun" in use("logs", process_id=process), "its output")
    use("stop", process_id=process)
    assert use("logs", process_id=process, wait_seconds=20).startswith("Exit code 143")
    assert "allow_hosts can add example.com" in use("exec", command="getent ahostsv4 example.com")


def test_a_file_is_read_by_ranges_of_lines(agent, workspace, use):
    use("exec",
        command=r"seq 100000 >long; head -c 900000 /dev/zero | tr '\0' x >wide; echo $'\nnext' >>wide; touch empty")
    assert use("read_file", path="long", start_line=70000, line_count=2) == (
        "70000\t70000\n70001\t70001\n[The file has 588895 bytes, and goes on at start_line=70002.]\n")
    assert 24_000 < len(use("read_file", path="long")) < 24_200
    assert use("read_file", path="wide") == f"1\t{'x' * 2000}[The line goes on; exec can show the rest.]\n2\tnext\n"
    assert "empty" in use("read_file", path="empty") and "ends before" in use("read_file", path="long",
                                                                              start_line=100001)
    assert "not text" in use("read_file", fails=True, path="/bin/true")
    use("write_files", files={"a.png": "\0PNG"})
    assert agent.result("read_file", workspace=workspace, path="a.png")["content"][1] == {
        "type": "image", "mimeType": "image/png", "data": base64.b64encode(b"\0PNG").decode()}


def test_an_edit_is_exact_and_keeps_the_rest_of_the_file(cluster, workspace, use):
    use("exec", command=r"printf '\xef\xbb\xbfone\r\ntwo\r\n\xffaaa\r\n' >f; chmod 755 f")
    for old, words in [("three", "does not hold"), ("o", "more than once"), ("aa", "more than once"), ("", "is empty")]:
        assert words in use("edit_file", fails=True, path="f", old_text=old, new_text="x")
    use("edit_file", path="f", old_text="one\ntwo", new_text="1\n$& é")
    assert "3 times" in use("edit_file", path="f", old_text="a", new_text="aa", replace_all=True)
    assert cluster.sh(workspace, "test -x f && cat f",
                      text=False).stdout == "\ufeff1\r\n$& é\r\n".encode() + b"\xffaaaaaa\r\n"


def test_files_are_listed_and_searched(use):
    use("write_files", files={"src/a.py": "import os\nTODO = 1\n", "src/b.txt": "todo", "node_modules/c.py": "TODO"})
    assert use("list_files") == "node_modules/\nsrc/\n"
    assert use("search", pattern="todo", ignore_case=True, include=["*.py"]) == "src/a.py:2:TODO = 1\n"
    assert use("search", include=["*.txt"]) == "src/b.txt\n"


@pytest.mark.parametrize("arguments, words",
                         [({}, "give `command` as a string"), ({"cmd": "x"}, "has no `cmd`; it has: "),
                          ({"command": "x", "wait_seconds": -1}, "a whole number"),
                          ({"command": "a\0b"}, "as a string"),
                          ({"command": "x", "env": {"A": 1}}, "strings")])
def test_a_mistake_is_told_to_the_model(agent, arguments, words):
    assert words in agent("exec", fails=True, workspace="w", cwd=None, **arguments)


def test_the_tokens_scope_decides_what_is_listed_and_what_can_be_done(cluster, workspace):
    tenant, key = cluster.new_tenant()
    admin = cluster.client(token=key)
    admin.workspaces.create("own")
    admin.principals.create("rev", "reviewer")
    with connected(cluster, "http", admin.tokens.create(principal="rev").secret) as reviewer:
        assert set(reviewer.tools()) == {
            "list_workspaces", "get_workspace", "share_link", "list_tasks", "get_task", "task_diff", "task_trace",
            "review_link", "wait_for_comments", "add_comment", "reply_to_comment", "revise_task", "accept_task"}
        assert reviewer("exec", fails=True, workspace="own", command="true").startswith("PERMISSION_DENIED")
        assert "cost" not in reviewer("get_workspace", workspace="own")
    with connected(cluster, "stdio", admin.tokens.mint(workspace="own").secret) as confined:
        assert "exec" in confined.tools() and "create_workspace" not in confined.tools()
        confined("exec", workspace="own", command="true")
        assert "NOT_FOUND" in confined("exec", fails=True, workspace=workspace, command="true")
    eventually(lambda: {item.result for item in admin.audit.list(method="ProcessService/Start")} >= {
        "OK", "PERMISSION_DENIED"}, "the audit log")
    admin.tenants.delete(tenant)


def call(tool, **arguments):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                       "params": {"name": tool, "arguments": arguments}}).encode()


@pytest.mark.parametrize("body, options, status, words", [
    (b"{", [], 400, "-32700"), (b"[" * 100, [], 400, "-32700"), (b"[{}]", [], 400, "-32600"),
    (call("none"), [], 200, "-32602"),
    (b'{"jsonrpc": "2.0", "id": "a", "method": "prompts/list"}', [], 200, "-32601"), (None, [], 405, "POST"),
    (b'{"jsonrpc": "2.0", "method": "notifications/initialized"}', [], 202, ""), (bytes(9 * MIB), [], 429, "TOO_BIG"),
    (b"{}", ["-H", "Origin: https://evil.example"], 403, "CROSS_ORIGIN"),
    (b"{}", ["-H", "MCP-Protocol-Version: 1"], 400, "version"),
], ids=range(10))
def test_what_is_no_good_message_is_refused(cluster, body, options, status, words):
    response = fetch(cluster, f"{cluster.url}/mcp", *bearer(cluster.token), *options, body=body)
    assert (response.status, words.encode() in response.body) == (status, True), response.body


def test_a_wait_holds_up_no_other_and_ends_when_it_is_cancelled_or_its_token_is_revoked(cluster, client, workspace):
    assert fetch(cluster, f"{cluster.url}/mcp", body=b"{}").status == 401
    token = client.tokens.mint().secret
    slow = call("exec", workspace=workspace, command="sleep 100")
    with started(cluster, "mcp", stdin=subprocess.PIPE, env={**cluster.env, "BOTHY_TOKEN": token}) as bridge:
        bridge.stdin.write(slow + b"\n" + slow.replace(b'"id": 1', b'"id": 2') +
                           b'\r\n{"jsonrpc": "2.0", "id": 3, "method": "ping"}\n')
        bridge.stdin.flush()
        assert json.loads(bridge.stdout.readline())["id"] == 3
        eventually(lambda: len(list(client.workspace(workspace).processes.list())) == 2, "both to start")
        bridge.stdin.write(b'{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}\n'
                           b'{"jsonrpc": "2.0", "id": 4, "method": "ping"}')
        bridge.stdin.close()
        assert json.loads(bridge.stdout.readline())["id"] == 4
        client.tokens.revoke(token)
        [last] = map(json.loads, bridge.stdout)
        assert (last["id"], "revoked" in str(last), bridge.wait()) == (2, True, 0)
