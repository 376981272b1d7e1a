"""Ordinary programs, with no proxy setting and an empty environment, against allowed mocks and against others."""

import json
import re
from pathlib import Path

import pytest
from bothy import EgressPolicy
from harness import run, unique
from outside import reasons

APT = ("echo 'deb [trusted=yes] http://{host}/ ./' | sudo tee /etc/apt/sources.list >/dev/null && "
       "sudo rm -f /etc/apt/sources.list.d/* && sudo apt-get -qq update --error-on=any && "
       "sudo apt-get -qq install tiny >/dev/null && cat /tiny.txt")
# The rule that allows each, its host, its command, and what that prints.
CLIENTS = {
    "curl": ("api.test", "api.test", "curl -fsS https://{host}/ok", "ok"),
    "pip": ("pypi", "pypi.org", "pip install -qU --no-cache-dir --force-reinstall -i https://{host}/simple tiny && "
            "python -m tiny", "from pip"),
    "npm": ("npm", "registry.npmjs.org", "npm install -s --no-audit --registry https://{host} tiny && "
            "node -r tiny -e ''", "from npm"),
    "git": ("github", "github.com", "git clone -q https://{host}/public.git && cat public/README", "from git"),
    "apt": ("apt", "deb.debian.org", APT, "from apt"),
    "fetch": ("api.test:443", "api.test",
              "node -e 'fetch(\"https://{host}/ok\").then(r => r.text()).then(console.log)'", "ok"),
    "redis-cli": ("db.test:6379", "db.test", "/opt/redis/ld-* --library-path /opt/redis /opt/redis/redis-cli "
                  "-h {host} ping", "PONG"),
}


@pytest.fixture(scope="module")
def prepared(linked_cluster, world):
    """A workspace that trusts the mocks' authority, and has this machine's redis-cli."""
    ws = linked_cluster.client().workspaces.create(unique("clients"))
    world.be_trusted_by(ws)
    ws.run("sudo install -d -o user /opt/redis", check=True)
    for path in ["/usr/bin/redis-cli", *re.findall(r"(/\S+) \(0x", run("ldd", "/usr/bin/redis-cli").stdout)]:
        ws.run(f"install /dev/stdin /opt/redis/{Path(path).name}", stdin=Path(path).read_bytes(), check=True)
    return ws


def bare(ws, command):
    return ws.run(["env", "-i", "bash", "-c", f"export PATH; cd $(mktemp -d) && {command}"], timeout=120)


@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_reaches_its_allowed_host_and_no_other(prepared, outside, name):
    rule, host, command, printed = CLIENTS[name]
    prepared.egress.replace(EgressPolicy(allow=[rule]))
    refused = bare(prepared, command.format(host="other.test"))
    assert refused.exit_code != 0 and reasons(refused) == {("other.test", 0): "NOT_ALLOWED"}, refused.stderr
    assert outside.asked == outside.connections == []
    allowed = bare(prepared, command.format(host=host))
    assert (allowed.exit_code, allowed.stdout.strip(), allowed.denials) == (0, printed, []), allowed.stderr
    assert set(outside.asked) == {host}


def test_names_resolve_for_programs_that_ask_only_for_the_families_in_use(prepared):
    prepared.egress.replace(EgressPolicy(allow=["api.test"]))
    found = prepared.run("getent ahostsv4 api.test; getent ahosts localhost", check=True).stdout.split()
    assert found[0].startswith("198.18.") and {"127.0.0.1", "::1"} <= set(found)


def test_the_cli_lists_what_was_denied_with_the_command_that_allows_it(tenant):
    tenant.cli("create", "dev")
    fetch = ["exec", "dev", "--", "curl", "-fsS", "http://api.test/ok"]
    refused = tenant.cli(*fetch, check=False)
    assert refused.returncode == 6
    assert "bothy: denied api.test: no rule allows it; to allow it: bothy egress allow dev api.test\n" in refused.stderr
    tenant.cli(*refused.stderr.split("to allow it: bothy ")[1].split())
    allowed = tenant.cli(*fetch)
    assert (allowed.stdout, allowed.stderr) == ("ok", "")


def test_a_sandbox_is_denied_by_default_and_told_the_option(tenant):
    fetch = ["--", "curl", "-fsS", "http://pypi.org/ok"]
    assert "to allow it: bothy run --allow pypi\n" in tenant.cli("run", *fetch, check=False).stderr
    assert tenant.cli("run", "--allow", "npm,pypi", *fetch).stdout == "ok"
    assert json.loads(tenant.cli("run", "--json", *fetch, check=False).stdout)["denials"][0]["rule"] == "pypi"


@pytest.mark.parametrize("unary", [False, True])
def test_each_result_has_the_denials_of_its_own_time(tenant, unary):
    assert reasons(tenant.run("curl a.test", unary=unary)) == {("a.test", 0): "NOT_ALLOWED"}
    ws = tenant.workspaces.create()
    assert list(reasons(ws.run("curl a.test; curl b.test; curl a.test", unary=unary))) == [("b.test", 0), ("a.test", 0)]
    assert ws.run("true", unary=unary).denials == []
    assert len(ws.run("for n in $(seq 40); do curl n$n.test; done", unary=unary).denials) == 16


def test_waiting_for_a_detached_command_tells_of_its_denials(tenant):
    tenant.cli("create", "dev")
    started = tenant.cli("exec", "dev", "-d", "--", "curl", "a.test").stdout.strip()
    assert "denied a.test" in tenant.cli("wait", "dev", started, check=False).stderr
    tenant.cli("exec", "dev", "--", "curl", "b.test", check=False)
    for command in "wait", "attach":
        told = tenant.cli(command, "dev", started, check=False).stderr
        assert "denied a.test" in told and "b.test" not in told
