"""The gateway as a program: its death and that of the others, its settings, and the key that seals secrets."""

import contextlib
import json
import os
import re
import signal
import socket

import pytest
from bothy import EgressPolicy, SecretRule
from edge_tools import configure, stopped
from harness import BUILD, eventually, free_port, run
from outside import ECHO_PORT, HOST, NODE, OTHER_HOST, PRIVATE_HOST, logged, reasons

PROXY_PORT = 8888
POLICY = EgressPolicy(allow=["public"], secrets=["key"])
FETCH = "curl -sS -m 5 http://other.test/ok"
STAMPED = "curl -sS -m 5 https://api.test/ok"


@pytest.fixture
def own(own_cluster, outside):
    """A cluster of one node that leads to the mock hosts, and has the secret `key`."""
    outside.join(own_cluster.up())
    own_cluster.client().secrets.set("key", "sk-first", rules=[SecretRule(host="api.test")])
    return own_cluster


@pytest.fixture
def dev(own):
    return own.client().workspaces.create("dev", egress=POLICY)


@contextlib.contextmanager
def killed(cluster, *programs):
    """They stay dead, since their supervisor is stopped meanwhile."""
    pids = [cluster.pid(program) for program in programs]
    with stopped(int(run("ps", "-o", "ppid=", pids[0]).stdout)):
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
            eventually(lambda: run("ps", "-o", "stat=", pid).stdout.strip() in ("Z", "Zs"), "it to die")
        yield


def works(ws, command=FETCH):
    eventually(lambda: ws.run(command).stdout == "ok", "the network")


def last_secret(outside):
    return outside.requests[-1][2]["Authorization"]


def restart_with(cluster, name, **settings):
    configure(cluster, name, **settings)
    cluster.cli("up", "--dir", cluster.dir, "--restart", timeout=300)


def test_with_the_gateway_killed_nothing_gets_out_and_when_it_returns_so_does_the_network(own, dev, outside):
    stand_in = dev.run("python -c 'import socket; print(socket.gethostbyname(\"other.test\"))'").stdout.strip()
    by_address = [f"curl -sS -m 5 http://{HOST}/ok", f"{FETCH} --resolve other.test:80:{stand_in}"]
    with dev.exec(f"exec 3<>/dev/tcp/db.test/{ECHO_PORT}; echo >&3; head -1 <&3; cat <&3; echo cut") as holder:
        chunks = iter(holder)
        next(chunks)
        outside.reset()
        with killed(own, "gateway"):
            assert b"cut" in b"".join(chunk.data for chunk in chunks)
            assert [dev.run(command).exit_code for command in [FETCH, *by_address]] == [6, 7, 7]
            newcomer = own.client().workspaces.create(egress=POLICY)
            assert newcomer.run(FETCH).exit_code == 6
            assert outside.asked == outside.connections == []
    works(dev, by_address[1])  # Before the name is looked up again.
    for ws in dev, newcomer:
        works(ws)
        works(ws, STAMPED)
        assert last_secret(outside) == "Bearer sk-first"


def test_connections_outlive_the_nodelet_and_their_bytes_are_still_logged(own, dev):
    talk = f"exec 3<>/dev/tcp/db.test/{ECHO_PORT}; while read line; do echo $line >&3; head -1 <&3; done"
    process = dev.spawn(talk, open_stdin=True)
    process.write(b"before\n")
    process.wait_for_line("before")
    own.restart("nodelet")
    dev.run("true")
    process.write(b"after\n", close_stdin=True)
    assert process.result().stdout == "before\nafter\n"
    assert logged(own.client(), "dev", host="db.test").sent_bytes == len("before\nafter\n")


def test_egress_and_secrets_need_no_scheduler_and_no_redis(own, dev, outside):
    with killed(own, "scheduler", "billing", "redis"):
        assert dev.run(STAMPED).stdout == "ok" and last_secret(outside) == "Bearer sk-first"
        assert reasons(dev.run(f"curl {PRIVATE_HOST}")) == {(PRIVATE_HOST, 80): "CLOSED_ADDRESS"}


def test_a_node_that_has_lost_the_bounds_refuses_all_until_it_has_them(own, outside):
    ws = own.client().workspaces.create(egress=EgressPolicy(allow=["public"]))
    with stopped(own.pid("scheduler")):
        own.restart("nodelet")
        works(ws)
        own.restart("gateway")
        eventually(lambda: reasons(ws.run(FETCH)) == {("other.test", 0): "UNAVAILABLE"}, "a refusal")
    works(ws)


def test_services_get_their_exposed_secrets_when_the_whole_cluster_starts(own):
    own.client().secrets.set("word", "open sesame", exposed=True)
    own.cli("create", "dev", "--secret", "word")
    own.cli("service", "create", "dev", "app", "-c", "echo ${#WORD} >> lengths; sleep 600")
    eventually(lambda: own.sh("dev", "cat lengths", check=False).stdout == "11\n", "the service")
    own.down()
    own.up()
    eventually(lambda: own.sh("dev", "cat lengths", check=False).stdout == "11\n11\n", "the service again")


def test_a_start_that_is_retried_across_a_rotation_and_a_restart_runs_once(own):
    own.client().secrets.set("word", "open sesame", exposed=True)
    own.cli("create", "dev", "--secret", "word")

    def start(**env):
        return own.api("ProcessService/Start", {"workspace": "dev", "argv": ["sleep", "600"], "env": env},
                       headers={"Idempotency-Key": "once"})["processId"]

    first = start(A="1", B="2")
    own.client().secrets.rotate("word", "close sesame")
    own.restart("nodelet")
    eventually(lambda: own.sh("dev", "echo ${#WORD}", check=False).stdout == "12\n", "the nodelet")
    assert start(B="2", A="1") == first


def test_a_stalled_gateway_holds_up_no_command_and_a_silent_node_is_named(own, dev):
    client = own.client()
    with stopped(own.pid("gateway")):
        assert client.run("echo alone").stdout == "alone\n"
    with stopped(own.pid("nodelet")):
        assert client.secrets.rotate("key", "sk-second").unconfirmed_nodes == ["n1"]


@pytest.mark.parametrize("target, asked_for", [("address", HOST), ("name", "other.test")])
def test_it_chains_to_the_operators_proxy(own, dev, outside, tmp_path, target, asked_for):
    port = PROXY_PORT + len(target)
    (tmp_path / "proxy.conf").write_text(f"Port {port}\nBasicAuth bothy pass-word\nLogFile \"{tmp_path}/log\"\n"
                                         "LogLevel Connect\nConnectPort 80\nConnectPort 443\n")
    (tmp_path / "hosts").write_text(f"{HOST} other.test api.test\n")
    outside.start_program(port, "unshare", "--mount", "sh", "-c",
                          f"mount --bind {tmp_path}/hosts /etc/hosts && exec tinyproxy -dc {tmp_path}/proxy.conf")
    restart_with(own, "gateway-n1", proxy=f"http://bothy:pass%2Dword@{OTHER_HOST}:{port}", proxy_target=target)
    works(dev)
    assert f"CONNECT {asked_for}:80 " in (tmp_path / "log").read_text()
    assert ("other.test" in outside.asked) == (target == "address")
    assert dev.run(STAMPED).stdout == "ok" and last_secret(outside) == "Bearer sk-first"
    assert "proxy answered with status 403" in dev.run(f"curl other.test:{ECHO_PORT}").denials[0].message
    assert reasons(dev.run(f"curl {PRIVATE_HOST}")) == {(PRIVATE_HOST, 80): "CLOSED_ADDRESS"}


def test_the_operator_opens_and_closes_addresses_and_the_nodes_own_stay_closed(own, dev):
    def attempt(host):
        result = dev.run(f"curl -s -m 5 http://{host}/ok")
        return result.stdout or result.denials[0].reason
    configure(own, "scheduler", cluster_addresses=[OTHER_HOST])
    restart_with(own, "gateway-n1", open=[f"{PRIVATE_HOST}:80", "203.0.113.0/24"], closed=["2001:db8::/64"])
    assert [attempt(host) for host in (HOST, PRIVATE_HOST)] == ["ok"] * 2
    assert [attempt(host) for host in (OTHER_HOST, NODE, "[2001:db8::10]")] == ["CLOSED_ADDRESS"] * 3
    with socket.create_server(("", 0)) as nodes_own:
        run("ip", "address", "add", "203.0.113.2/24", "dev", "outside")
        assert attempt(f"203.0.113.2:{nodes_own.getsockname()[1]}") == "CLOSED_ADDRESS"


@pytest.mark.parametrize("setting, cause", [
    ("open: [example.com]", "in `open`"), ("closed: 10.0.0.0/40", "in `closed`"), ("dns_servers: nowhere", "IP[:PORT]"),
    ("proxy: socks5://user:hunter2@proxy", "http://"), ("proxy_target: both", "address or name"),
    ("ca_file: missing.pem", "missing.pem")])
def test_a_bad_setting_is_named(tmp_path, setting, cause):
    (tmp_path / "gateway.yaml").write_text(f"listen: unix:gateway.sock\n{setting}\n")
    refused = run(BUILD / "bin/bothy-gateway", "--config", "gateway.yaml", cwd=tmp_path, check=False)
    assert refused.returncode == 1 and cause in refused.stderr and "hunter2" not in refused.stderr


def test_the_key_that_seals_secrets_can_be_replaced(own, dev, outside):
    key_file = own.dir / "secrets/secrets.key"
    old, new = key_file.read_text(), os.urandom(32).hex()
    assert not any(old.strip().encode() in path.read_bytes() for path in own.dir.glob("data/redis/appendonlydir/*"))

    def restart_with_keys(text):
        key_file.write_text(text)
        restart_with(own, "scheduler", dns_resolver=None)
        eventually(lambda: dev.run(STAMPED + " -k").stdout == "ok", "the network")
        return len(json.loads(own.curl(f"{own.url}/.well-known/jwks.json").stdout)["keys"]), last_secret(outside)
    assert restart_with_keys(f"\ufeff{new}\r\n{old}") == (2, "Bearer sk-first")
    assert restart_with_keys(new) == (1, "Bearer sk-first")
    assert restart_with_keys(old) == (1, None)
    assert "opens the secret default/default/key" in (own.dir / "logs/scheduler.log").read_text()


def test_whoever_can_write_to_redis_cannot_send_a_secret_elsewhere(own, dev, outside):
    own.redis("EVAL", "local field = 'default/default/key'; return redis.call('HSET', KEYS[1], field, "
              "(string.gsub(redis.call('HGET', KEYS[1], field), 'api.test', 'git.test')))", 1, "scheduler:secrets")
    restart_with(own, "scheduler", dns_resolver=None)
    assert "git.test" in own.cli("secret", "ls").stdout
    assert "set it anew" in own.cli("secret", "rotate", "key", input="sk-second", check=False).stderr
    works(dev, "curl -sk https://git.test/ok")
    assert last_secret(outside) is None


def test_workspaces_reach_each_other_between_machines(own_cluster, outside):
    own_cluster.nodes = 2
    cluster = own_cluster.up()
    edge_key = re.search(r"edges:\s+\S+: (\w+)", (cluster.dir / "config/scheduler.yaml").read_text())[1]
    for node in "n1", "n2":
        configure(cluster, f"nodelet-{node}", listen=f"tls://127.0.0.1:{free_port()}", edges=f"{{edge: {edge_key}}}")
    client = outside.join(cluster).client()
    web, db = (client.workspaces.create(name, egress=EgressPolicy(allow=["project"])) for name in ("web", "db"))
    assert web.info().node != db.info().node
    expected = db.run("head -c 30M /dev/urandom | tee large | sha256sum").stdout
    db.spawn("python -m http.server 8000").wait_for_port(8000)
    assert web.run("curl -s db.bothy.internal:8000/large | sha256sum").stdout == expected
