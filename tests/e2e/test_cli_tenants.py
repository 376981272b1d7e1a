"""The CLI's commands for tenants, principals, tokens, events and the audit log."""

import json
import os
import pty

import pytest
from cli_tools import WAIT, assert_sentence, started
from harness import BOTHY, eventually, run, unique


@pytest.fixture
def tenant(cluster):
    """Its name, and a `bothy` that has its key and no operator's."""
    name, key = cluster.new_tenant()

    def cli(*argv, token=key, **options):
        env = {**cluster.env, "BOTHY_TOKEN": token, "BOTHY_ADMIN_TOKEN": "", "XDG_CONFIG_HOME": "/absent"}
        return run(BOTHY, *argv, env=env, **options)

    yield name, cli
    cluster.cli("admin", "tenant", "rm", name, "--yes", check=False)


def rows(result):
    return [line.split() for line in result.stdout.splitlines()]


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def secret(result):
    assert result.stdout.startswith("bothy_") and len(result.stdout.split()) == 1
    return result.stdout.strip()


def test_onboarding_twice_prints_one_key_and_an_update_keeps_the_other_quotas(cluster):
    customer = unique("customer \u00e9")
    onboard = ["admin", "tenant", "create", "--external-id", customer, "--key", "--workspaces", 1, "--cpu", "2.5",
               "--memory", "1G", "--sandboxes", 3]
    key = secret(cluster.cli(*onboard))
    assert secret(cluster.cli(*onboard)) == key
    [[name, state, workspaces, *_]] = rows(cluster.cli("admin", "tenant", "ls", "--external-id", customer))[1:]
    assert (state, workspaces) == ("active", "0/1")
    cluster.cli("admin", "tenant", "update", name, "--sandboxes", "unlimited", "--disk", "1G")
    assert cluster.cli_json("admin tenant get", name)["tenant"]["quota"] == {
        "workspaces": 1, "sandboxes": 0, "cpuMillicores": "2500", "memoryBytes": str(1 << 30),
        "diskBytes": str(1 << 30), "createsPerSecond": 0, "requestsPerSecond": 0}
    assert rows(cluster.cli("quota", token=key))[2:4] == [["sandboxes", "0", "unlimited"], ["cpu", "0", "2.5"]]
    assert_sentence(cluster.cli("create", token=key, check=False), "quota of disk", "try again in")
    assert json.loads(cluster.cli("create", "--json", token=key, check=False).stderr)["retryAfterMs"] > 0
    cluster.cli("admin", "tenant", "rm", name, "-y")


def test_a_suspended_tenant_is_refused_until_it_is_resumed(cluster, tenant):
    name, cli = tenant
    cluster.cli("admin", "tenant", "suspend", name, "--message", "unpaid bill")
    assert_sentence(cli("ls", check=False), "suspended")
    assert "unpaid bill" in cluster.cli("admin", "tenant", "get", name).stdout
    cluster.cli("admin", "tenant", "resume", name)
    eventually(lambda: cli("ls", check=False).returncode == 0, "the key to work again")


def test_a_tenant_is_deleted_only_when_its_name_is_typed(cluster, tenant):
    name, cli = tenant
    keyboard, terminal = pty.openpty()
    for typed, deleted in (("y\n", False), ("\x04", False), (f"{name}\n", True)):
        os.write(keyboard, typed.encode())
        result = cluster.cli("admin", "tenant", "rm", name, stdin=terminal, check=False)
        assert "type its name" in result.stderr and (result.returncode == 0) == deleted
        assert (cli("whoami", check=False).returncode != 0) == deleted
    os.close(keyboard)
    os.close(terminal)


def test_a_principals_key_follows_its_role_and_ends_with_it(tenant):
    _, cli = tenant
    assert cli("principal", "create", "alice", "--role", "developer", "--kind", "person").stdout == "alice\n"
    key = secret(cli("token", "create", "--principal", "alice", "--name", "laptop", "--lifetime", "90d12h"))
    cli("project", "create", "web", token=key)
    cli("principal", "update", "alice", "--role", "reviewer")
    assert rows(cli("principal", "ls"))[2][:3] == ["alice", "person", "reviewer"]
    [row] = rows(cli("token", "ls", "--prefix", key[:14]))[1:]
    assert key.startswith(row[0]) and row[1:4] + row[5:] == ["key", "alice", "reviewer", "90d", "laptop"]
    assert_sentence(cli("project", "rm", "web", token=key, check=False), "alice")
    assert [row[0] for row in rows(cli("project", "ls", token=key))] == ["NAME", "default", "web"]
    cli("project", "rm", "web")
    cli("principal", "rm", "alice")
    assert_sentence(cli("whoami", token=key, check=False), "came from BOTHY_TOKEN")


def test_a_minted_token_has_the_limits_given_and_dies_with_its_parent(tenant):
    _, cli = tenant
    workspace = json.loads(cli("create", "dev", "--project", "p", "--json").stdout)["workspace"]
    key = secret(cli("token", "create"))
    minted = secret(cli("token", "mint", "--method", "ProcessService/Exec", "--method", "preview", "--project", "p",
                        "--workspace", "dev", "--lifetime", "90m30s", token=key))
    shown = rows(cli("whoami", token=minted))
    for row in (["workspace:", workspace["id"]], ["project:", "p"], ["method:", "preview"]):
        assert row in shown
    assert rows(cli("token", "ls", "--prefix", minted))[1][5] in ("90m", "89m")
    assert cli("exec", "dev", "echo", "in", token=minted).stdout == "in\n"
    assert_sentence(cli("rm", "dev", token=minted, check=False), "WorkspaceService/Delete")
    assert cli("token", "revoke", key).stdout == "revoked 2 tokens\n"
    assert cli("whoami", token=minted, check=False).returncode == 125


def test_the_operator_acts_for_a_tenant_and_lists_across_them(cluster, tenant):
    name, cli = tenant
    cluster.cli("--tenant", name, "create", "dev")
    assert cluster.cli("exec", "dev", "--tenant", name, "echo", "in").stdout == "in\n"
    assert rows(cli("ls"))[1][0] == "dev"
    for command, cell in (("ls", "dev"), ("project ls", "default"), ("token ls", "admin"), ("events", "tenant.created"),
                          ("audit --from 10m", "operator:operator")):
        def found():
            table = rows(cluster.cli(*command.split(), "--all-tenants"))
            return table[0][0] == "TENANT" and any(row[0] == name and cell in row for row in table)

        eventually(found, f"{cell} in {command}")
    assert cli("ls", "--tenant", "default", check=False).returncode == 125


def test_the_operators_own_principals_and_keys(cluster):
    name = unique("ops")
    cluster.cli("admin", "principal", "create", name, "--role", "finance")
    cluster.cli("admin", "principal", "update", name, "--role", "admin")
    assert [name, "agent", "admin"] in [row[:3] for row in rows(cluster.cli("admin", "principal", "ls"))]
    assert name not in cluster.cli("principal", "ls").stdout
    key = secret(cluster.cli("admin", "token", "create", "--operator", "--principal", name))
    env = {**cluster.env, "BOTHY_ADMIN_TOKEN": key}
    minted = secret(run(BOTHY, "admin", "token", "mint", env=env))
    assert ["principal:", f"operator:{name}"] in rows(run(BOTHY, "admin", "whoami", env=env))
    listed = cluster.cli_json("admin token ls")["tokens"]
    assert all(token["byOperator"] for token in listed) and [token["principal"] for token in listed].count(name) == 2
    assert len(rows(cluster.cli("admin", "token", "ls", "--principal", name))) == 3
    assert cluster.cli("admin", "token", "revoke", minted).stdout == "revoked 1 token\n"
    cluster.cli("admin", "principal", "rm", name)
    assert_sentence(run(BOTHY, "admin", "whoami", env=env, check=False), "BOTHY_ADMIN_TOKEN")


def test_events_and_audit_entries_are_filtered(tenant):
    _, cli = tenant
    for name in ("a", "b"):
        cli("create", name, "--project", name)
    cli("rm", "a")
    events = lines(cli("events", "--workspace", "a", "--json"))
    assert (events[0]["event"]["type"], events[-1]["event"]["type"]) == ("workspace.created", "workspace.deleted")
    assert lines(cli("events", "--project", "a", "--cursor", events[0]["cursor"], "--json")) == events[1:]
    assert rows(cli("events", "--workspace", "a"))[1][0] == events[0]["cursor"]

    prefix = rows(cli("token", "ls"))[1][0]
    wanted = ["--principal", "admin", "--token", prefix, "--method", "WorkspaceService/Delete", "--result", "OK",
              "--target", "a", "--from", "1h"]
    [entry] = eventually(lambda: lines(cli("audit", *wanted, "--json")), "the deletion's entry")
    assert entry["target"]["workspace"] == "a"
    for option, other in (("--principal", "x"), ("--token", "x"), ("--result", "ABORTED"), ("--target", "b"),
                          ("--to", "30m")):
        assert lines(cli("audit", *wanted, option, other, "--json")) == []


def test_following_events_outlives_the_edge_and_the_scheduler(own_cluster):
    cluster = own_cluster.up()
    with started(cluster, "events", "--follow", text=True) as follower:
        assert follower.stdout.readline().startswith("CURSOR")
        for count, program in enumerate(("edge", "scheduler"), 1):
            cluster.restart(program)
            eventually(lambda: cluster.cli("admin", "tenant", "update", "default", "--workspaces", count,
                                           check=False).returncode == 0, "the cluster to be back")
        kept = [row[0] for row in rows(cluster.cli("events")) if row[2] == "tenant.updated"]
        assert len(kept) == 2 and [follower.stdout.readline().split()[0] for _ in kept] == kept
        cluster.cli("token", "revoke", cluster.token)
        assert follower.wait(WAIT) == 125 and "revoked" in follower.stderr.read()
