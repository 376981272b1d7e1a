"""Usage, from a cgroup's counter to an exported row."""

import csv
import io
import json
import os
import random
import signal
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest
from harness import BOTHY, eventually, run, unique

HEADER = ("time,tenant,project,workspace,workspace_id,state,duration_us,cpu_used_us,cpu_reserved_millicores,"
          "memory_used_bytes,memory_reserved_bytes,disk_bytes,ingress_bytes,egress_bytes,creates,estimated,cost,"
          "currency,plan,kind,resource,resource_id,api_key,labels")
NUMBERS = HEADER.split(",")[6:15]
TOTALS = ("duration_us", "cpu_used_us", "ingress_bytes", "egress_bytes")
MIB = 1 << 20
KILLS = 4
# Until /tmp/stop exists, or for ten minutes at most.
BUSY_LOOP = ("timeout", "600", "sh", "-c", "while [ ! -e /tmp/stop ]; do :; done")


def parse(text):
    assert text.splitlines()[0] == HEADER
    return [{**row, **{name: int(row[name]) for name in NUMBERS}} for row in csv.DictReader(io.StringIO(text))]


def export(cluster, *options, token=None):
    return parse(cluster.cli("usage", "export", *options, token=token).stdout)


def rows_of(cluster, workspace):
    """No rows while billing is away."""
    result = cluster.cli("usage", "export", "--workspace", workspace, check=False)
    return parse(result.stdout) if result.returncode == 0 else []


def await_rows(cluster, workspace, enough, what):
    return eventually(lambda: (rows := rows_of(cluster, workspace)) and enough(rows) and rows, what, seconds=30)


def total(rows, column):
    return sum(row[column] for row in rows)


def second_of(row):
    return int(datetime.strptime(row["time"], "%Y-%m-%dT%H:%M:%SZ").replace(tzinfo=timezone.utc).timestamp())


def kernel_counter(cluster, workspace):
    """Returns a function that reads the CPU time of the workspace's cgroup, in microseconds."""
    workspace_id = cluster.api("WorkspaceService/Get", {"workspace": workspace})["workspace"]["id"]
    groups = [Path(path) for path, _, _ in os.walk("/sys/fs/cgroup") if path.endswith(workspace_id)]
    for group in groups:
        if (group / "cpuacct.usage").exists():
            return lambda: int((group / "cpuacct.usage").read_text()) // 1000
    [group] = groups
    return lambda: int(dict(map(str.split, (group / "cpu.stat").read_text().splitlines()))["usage_usec"])


def stop_and_compare(cluster, workspace, counter):
    """Ends the busy loop; the export must then come to rest on the kernel's figure, with each second in it once."""
    cluster.sh(workspace, "touch /tmp/stop")
    rows = await_rows(cluster, workspace, lambda rows: total(rows, "cpu_used_us") == counter(), "the kernel's figure")
    first = second_of(rows[0])
    assert [second_of(row) for row in rows] == list(range(first, first + len(rows)))
    assert {row["duration_us"] for row in rows[1:]} == {1_000_000}
    return rows


def test_a_busy_loops_cpu_is_the_kernels_and_every_view_of_it_agrees(cluster, make_workspace):
    name = make_workspace("--cpu", "0.5", "--memory", "64M", "--project", "shop")
    counter = kernel_counter(cluster, name)
    cluster.cli("exec", name, "-d", "--", *BUSY_LOOP)
    await_rows(cluster, name, lambda rows: len(rows) >= 3 and total(rows, "cpu_used_us") > 300_000, "a busy second")
    rows = stop_and_compare(cluster, name, counter)
    for row in rows:
        assert (row["tenant"], row["project"], row["workspace"], row["state"]) == ("default", "shop", name, "running")
        assert (row["cpu_reserved_millicores"], row["memory_reserved_bytes"]) == (500, 64 * MIB)
        assert 0 < row["memory_used_bytes"] <= 64 * MIB

    cluster.cli("rm", name)
    span = ("--workspace", name, "--to", rows[-1]["time"])
    rows = rows[:-1]
    assert export(cluster, *span) == rows
    # A cost's last digit takes what was cut off the rows before it.
    assert [{**row, "cost": 0} for row in export(cluster, *span, "--from", rows[1]["time"])] == [
        {**row, "cost": 0} for row in rows[1:]]
    assert export(cluster, "--workspace", rows[0]["workspace_id"], *span[2:]) == rows
    assert export(cluster, *span, "--project", "default") == []
    lines = cluster.cli("usage", "export", *span, "--format", "jsonl").stdout.splitlines()
    assert [json.loads(line, parse_float=str) for line in lines] == [
        {**row, "estimated": row["estimated"] == "true", "labels": {}} for row in rows]

    for period, seconds in ("minute", 60), ("hour", 3600), ("day", 86400):
        rollups = export(cluster, *span, "--by", period)
        assert list(map(second_of, rollups)) == sorted({second_of(row) // seconds * seconds for row in rows})
        for rollup in rollups:
            parts = [row for row in rows if 0 <= second_of(row) - second_of(rollup) < seconds]
            assert [rollup[column] for column in TOTALS] == [total(parts, column) for column in TOTALS]
            byte_us = sum(row["memory_used_bytes"] * row["duration_us"] for row in parts)
            assert abs(rollup["memory_used_bytes"] - byte_us / rollup["duration_us"]) <= 0.5


def test_cpu_stays_exact_when_billing_redis_and_the_nodelet_are_killed_again_and_again(own_cluster):
    cluster, names, rng = own_cluster.up(), ["busy", "busy2", "busy3"], random.Random(7)
    for name in names:
        cluster.cli("create", name, "--cpu", "0.1")
        cluster.cli("exec", name, "-d", "--", *BUSY_LOOP)
    counters = [kernel_counter(cluster, name) for name in names]
    client = cluster.client()
    for program in rng.sample(["billing", "redis", "nodelet"] * KILLS, 3 * KILLS):
        # Its records are on their way at the moment of the kill.
        client.run(["true"], project="short")
        time.sleep(rng.random() * 0.2)
        os.kill(eventually(lambda: cluster.pid(program), program), signal.SIGKILL)
        killed = time.time()
        await_rows(cluster, "busy", lambda rows: second_of(rows[-1]) >= int(killed), f"usage after killing {program}")

    nodelet = cluster.pid("nodelet")
    os.kill(nodelet, signal.SIGSTOP)
    gap = int(time.time()) + 1
    time.sleep(3)
    os.kill(nodelet, signal.SIGKILL)
    await_rows(cluster, "busy", lambda rows: second_of(rows[-1]) > gap + 2, "usage after the gap")
    rows = [stop_and_compare(cluster, name, counter) for name, counter in zip(names, counters)][0]
    [spread] = [row for row in rows if second_of(row) == gap]
    assert spread["estimated"] == "true" and spread["cpu_used_us"] > 0

    sandboxes = export(cluster, "--project", "short")
    assert len({row["workspace_id"] for row in sandboxes}) == total(sandboxes, "creates") == 3 * KILLS
    cluster.down()
    stopped = time.time()
    time.sleep(2)
    cluster.up()
    assert export(cluster, "--project", "short") == sandboxes
    later = await_rows(cluster, "busy", lambda rows: second_of(rows[-1]) > stopped, "the next life")
    assert later[:len(rows)] == rows
    assert int(stopped) + 1 not in map(second_of, later)


def test_usage_that_redis_loses_is_replayed_and_an_unknown_format_is_refused(own_cluster):
    cluster = own_cluster.up()
    redis = ("redis-cli", "-s", "data/redis/redis.sock")
    cluster.cli("create", "idle")
    rows = await_rows(cluster, "idle", bool, "a second")
    forget = "redis.call('DEL', unpack(redis.call('KEYS', 'billing:[^f]*'))) return 'forgotten'"
    assert run(*redis, "EVAL", forget, 0, cwd=cluster.dir).stdout == "forgotten\n"
    assert await_rows(cluster, "idle", lambda again: len(again) > len(rows), "the replay")[:len(rows)] == rows

    assert run(*redis, "SET", "billing:format", 2, "GET", cwd=cluster.dir).stdout == "1\n"
    cluster.down()
    with pytest.raises(AssertionError, match="Redis holds usage in format 2"):
        cluster.up()


def test_each_short_sandbox_is_billed_for_its_own_life(cluster):
    project = unique("project")
    started = time.monotonic()
    for _ in range(10):
        cluster.api("SandboxService/Run", {"argv": ["true"], "project": project})
    script = "import time\nwhile time.process_time() < 0.1: pass\nprint(time.process_time_ns() // 1000)"
    own_us = int(cluster.cli("run", "--project", project, "--", "python", "-c", script).stdout)

    def lives():
        found = {}
        for row in export(cluster, "--project", project):
            found.setdefault(row["workspace_id"], []).append(row)
        found = list(found.values())
        return len(found) == 11 and total(found[-1], "cpu_used_us") >= own_us and found

    for rows in eventually(lives, "every sandbox, the last with at least the CPU time that it saw"):
        assert 0 < total(rows, "duration_us") < (time.monotonic() - started) * 1e6
        assert 0 < total(rows, "cpu_used_us") <= total(rows, "duration_us") * os.cpu_count()


def test_bytes_through_a_route_are_counted(cluster, workspace):
    server = ("import http.server as h\n"
              "class App(h.BaseHTTPRequestHandler):\n"
              "    def do_POST(self):\n"
              "        body = self.rfile.read(int(self.headers['Content-Length'])) * 3\n"
              "        self.send_response(200); self.send_header('Content-Length', len(body)); self.end_headers()\n"
              "        self.wfile.write(body)\n"
              "server = h.HTTPServer(('127.0.0.1', 8000), App)\n"
              "open('/tmp/ready', 'w')\n"
              "server.serve_forever()\n")
    cluster.cli("exec", workspace, "-d", "--", "python", "-c", server)
    url = cluster.cli("expose", workspace, "8000", "--public").stdout.strip()
    eventually(lambda: cluster.sh(workspace, "test -e /tmp/ready", check=False).returncode == 0, "the server")
    assert len(cluster.curl("--data-binary", "@-", url, input="x" * 100_000).stdout) == 300_000
    rows = await_rows(cluster, workspace, lambda rows: total(rows, "egress_bytes") >= 300_000, "the traffic")
    head_bytes_max = 2000
    assert 100_000 <= total(rows, "ingress_bytes") < 100_000 + head_bytes_max
    assert total(rows, "egress_bytes") < 300_000 + head_bytes_max


def test_a_tenant_sees_only_its_own_usage_and_the_operator_sees_all(cluster):
    tokens = dict(cluster.new_tenant() for _ in range(2))
    name, ids = unique("ws"), {}
    for tenant, token in tokens.items():
        ids[tenant] = cluster.api("WorkspaceService/Create", {"name": name}, token)["workspace"]["id"]
        cluster.cli("rm", name, token=token)

    def owners(*options, token=None):
        return {(row["tenant"], row["workspace_id"]) for row in export(cluster, *options, token=token)}

    for (tenant, token), other in zip(tokens.items(), reversed(tokens)):
        assert eventually(lambda: owners(token=token), "the tenant's usage") == {(tenant, ids[tenant])}
        assert owners("--workspace", name, token=token) == {(tenant, ids[tenant])}
        assert owners("--workspace", ids[other], token=token) == set()
        assert owners("--tenant", tenant) == {(tenant, ids[tenant])}
        # Where the CLI looks for the operator's token, there is now a tenant's.
        env = {**cluster.env, "BOTHY_TOKEN": token, "BOTHY_ADMIN_TOKEN": token}
        refused = run(BOTHY, "usage", "export", "--tenant", other, env=env, check=False)
        assert refused.returncode != 0 and "there is no tenant" in refused.stderr and not refused.stdout
    assert owners("--all-tenants", "--workspace", name) == set(ids.items())
