"""Policies, the bounds above them, and what the gateway does with a connection."""

import contextlib
import csv
import hashlib
import json
import shlex

import pytest
from bothy import PIPE, EgressBound, EgressPolicy, errors
from harness import eventually
from outside import ECHO_PORT, GREETING_PORT, HOST, HOST_V6, NODE, OTHER_HOST, PRIVATE_HOST, logged, reasons
from outside_web import BLOCK

# Says "open" once bytes have gone there and back, and how the connection ended.
HOLD = """import socket, sys
with socket.create_connection((sys.argv[1], 7)) as connection:
    connection.sendall(b"x")
    assert connection.recv(1) == b"x"
    print("open", flush=True)
    try:
        print(connection.recv(1))
    except OSError as error:
        print(type(error).__name__)
"""


def fetch(tenant, url, *options, **policy):
    return tenant.run(["curl", "-sSf", "-m", "20", *options, url], egress=EgressPolicy(**policy))


def python(tenant, code, **policy):
    return tenant.run(["python", "-c", "import socket, ssl, time\n" + code], egress=EgressPolicy(**policy), timeout=60)


@contextlib.contextmanager
def held(ws, host):
    """Gives a function that waits for the connection's end, and says how that came."""
    with ws.exec(["python", "-c", HOLD, host], timeout=60) as command:
        chunks = iter(command)
        assert next(chunks).data.startswith(b"open")
        yield lambda: b"".join(chunk.data for chunk in chunks).decode().strip()


@pytest.mark.parametrize("allow, deny, url, refusal", [
    (["API.Test."], [], "api.test", None),
    (["*.wild.test"], [], "deep.er.wild.test", None),
    (["*.wild.test"], [], "wild.test", "NOT_ALLOWED"),
    (["*.wild.test"], ["a.wild.test"], "a.wild.test", "DENIED"),
    (["api.test:70-90"], [], "api.test", None),
    (["api.test:443"], [], "api.test", "NOT_ALLOWED"),
    (["api.test"], [], HOST, "NOT_ALLOWED"),
    (["203.0.113.8/29:80"], [], HOST, None),
    (["203.0.113.8/29"], [], "api.test", "NOT_ALLOWED"),
    (["[2001:db8::/64]:80"], [], f"[{HOST_V6}]", None),
    (["public"], [], "other.test", None),
    (["public"], [], OTHER_HOST, None),
    (["public"], [HOST], "api.test", "DENIED"),
    (["public"], ["public:80"], "api.test", "DENIED"),
])
def test_rules(tenant, outside, allow, deny, url, refusal):
    result = fetch(tenant, f"http://{url}/ok", allow=allow, deny=deny)
    assert (result.stdout, [*reasons(result).values()]) == (("", [refusal]) if refusal else ("ok", []))
    assert bool(outside.connections) == (not refusal)


@pytest.mark.parametrize("rule, advice", [("https://api.test/x", "host alone"), ("*", "`public`"), ("pipy", "pypi"),
                                          ("api.test:0", "valid port"), ("10.0.0.0/33", "a range")])
def test_a_bad_rule_is_refused_with_advice(tenant, rule, advice):
    refused = tenant.cli("run", "--allow", rule, "--", "true", check=False)
    assert refused.returncode == 125 and rule in refused.stderr and advice in refused.stderr


def test_no_name_goes_upstream_before_an_allowed_connection(tenant, outside):
    result = python(tenant, """
print(socket.gethostbyname("api.test").startswith("198.1"))
for name in "secret-data.other.test", "other.test", "single":
    try:
        socket.getaddrinfo(name, 80)
    except socket.gaierror as error:
        print(error.errno == socket.EAI_NONAME)
with socket.socket(type=socket.SOCK_DGRAM) as direct:
    direct.connect(("%s", 53))
    direct.send(bytes.fromhex("000101000001000000000000") + b"\\5other\\4test\\0\\0\\1\\0\\1")
    try:
        direct.recv(512)
    except ConnectionRefusedError:
        print(True)
""" % HOST, allow=["api.test", HOST])
    assert result.stdout.split() == ["True"] * 5, result.stderr
    assert outside.asked == []


@pytest.mark.parametrize("closed", [PRIVATE_HOST, f"::ffff:{PRIVATE_HOST}", "127.0.0.1", "::1", NODE, "2001:db8::1"])
def test_an_allowed_name_that_turns_to_a_closed_address_is_refused(tenant, outside, closed):
    ws = tenant.workspaces.create(egress=EgressPolicy(allow=["api.test", "public", "0.0.0.0/0", "::/0"]))
    assert ws.run("curl -sS http://api.test/ok").stdout == "ok"
    outside.records["api.test"] = [closed]
    assert reasons(ws.run("curl -sS http://api.test/ok")) == {("api.test", 80): "CLOSED_ADDRESS"}
    assert outside.connections == [(HOST, 80)]


def test_only_the_open_addresses_of_a_name_are_dialled(tenant, outside):
    outside.records["api.test"] = [PRIVATE_HOST, HOST_V6]
    assert fetch(tenant, "http://api.test/ok", allow=["api.test"]).stdout == "ok"
    assert outside.connections == [(HOST_V6, 80)]


def test_only_the_operator_opens_a_closed_address(tenant, outside):
    def attempt(host):
        result = fetch(tenant, f"http://{host}/ok", allow=["10.0.0.0/8"])
        return result.stdout or result.denials[0].reason
    assert attempt(PRIVATE_HOST) == "CLOSED_ADDRESS"
    with pytest.raises(errors.PermissionDenied, match="only the operator"):
        tenant.egress.set_bound(EgressBound(allow=["public"], open=[PRIVATE_HOST]))
    tenant.cli("admin", "egress", "bound", tenant.name, "--open", "10.99.0.0/24:443")
    assert attempt(PRIVATE_HOST) == "CLOSED_ADDRESS"
    tenant.cli("admin", "egress", "bound", tenant.name, "--open", "10.99.0.0/24")
    assert attempt(PRIVATE_HOST) == "ok"
    assert attempt("10.99.0.1") == "CLOSED_ADDRESS", "the node's own address lies in that range"


def test_a_failure_to_connect_is_told_too(tenant):
    assert "Connection refused" in fetch(tenant, "http://api.test:81", allow=["api.test"]).denials[0].message
    assert "no such name" in fetch(tenant, "http://missing.test", allow=["public"]).denials[0].message


def test_another_tls_name_or_http_host_is_refused(tenant, outside):
    by_tls = fetch(tenant, "https://other.test/ok", "-k", "--connect-to", "other.test:443:api.test:443",
                   allow=["api.test"])
    assert reasons(by_tls) == {("api.test", 443): "NAME_MISMATCH"} and "access denied" in by_tls.stderr
    by_host = tenant.run("curl -si -H 'Host: other.test' http://api.test/ok", egress=EgressPolicy(allow=["api.test"]))
    assert " 403 " in by_host.stdout and "but asks for other.test" in by_host.stdout
    later = tenant.run("curl -s http://api.test/ok --next -s -H 'Host: other.test' http://api.test/ok",
                       egress=EgressPolicy(allow=["api.test"]))
    assert later.stdout.startswith("ok") and reasons(later) == {("api.test", 80): "NAME_MISMATCH"}
    assert [headers["Host"] for *_, headers in outside.requests] == ["api.test"]


def test_cleartext_http2_passes_only_for_the_allowed_host(tenant, outside):
    outside.start_program(8082, "node", "-e",
                          "http2.createServer((request, reply) => request.pipe(reply)).listen(8082)")
    echo = "head -c 3M /dev/zero | curl -s --http2-prior-knowledge --data-binary @- {} api.test:8082 | wc -c"
    allowed, refused = (tenant.run(echo.format(option), egress=EgressPolicy(allow=["api.test"]))
                        for option in ("", "-H 'Host: other.test'"))
    assert (allowed.stdout, allowed.denials) == (f"{3 << 20}\n", [])
    assert (refused.stdout, reasons(refused)) == ("0\n", {("api.test", 8082): "NAME_MISMATCH"})


def test_a_denied_name_is_not_reached_by_its_address(tenant, outside):
    result = fetch(tenant, "https://other.test/ok", "-k", "--resolve", f"other.test:443:{HOST}", allow=["public"],
                   deny=["other.test"])
    assert reasons(result) == {(HOST, 443): "DENIED"} and outside.requests == []


def test_any_protocol_passes_whoever_speaks_first_and_each_direction_ends_by_itself(tenant):
    result = python(tenant, f"""
import hashlib, os, threading
print(socket.create_connection(("db.test", {GREETING_PORT})).recv(100))
with socket.create_connection(("db.test", {ECHO_PORT})) as connection:
    connection.sendall(b"GET")
    print(connection.recv(100))
    data = b"\\0" + os.urandom(48 << 20)
    threading.Thread(target=lambda: (connection.sendall(data), connection.shutdown(socket.SHUT_WR))).start()
    time.sleep(0.3)
    print(connection.makefile("rb").read() == data)
""", allow=["db.test"])
    assert result.stdout.splitlines() == [r"b'220 ready\r\n'", "b'GET'", "True"], result.stderr


@pytest.mark.parametrize("change", [
    lambda tenant, ws: ws.egress.remove(EgressPolicy(allow=["db.test"])),
    lambda tenant, ws: ws.egress.deny(HOST),
    lambda tenant, ws: tenant.egress.set_bound(EgressBound(allow=["pypi"]), project="default"),
    lambda tenant, ws: tenant.egress.set_operator_bound(tenant.name, EgressBound(allow=["public"], deny=["*.test:7"])),
], ids=["removed", "denied", "project", "operator"])
def test_a_change_ends_the_open_connections_that_it_refuses_and_no_others(tenant, outside, change):
    outside.records["pypi.org"] = [OTHER_HOST]
    ws = tenant.workspaces.create(egress=EgressPolicy(allow=["db.test", "pypi"]))
    spared = f"exec 3<>/dev/tcp/pypi.org/{ECHO_PORT}; echo; read; echo spared >&3; head -1 <&3"
    with held(ws, "db.test") as end, ws.exec(spared, stdin=PIPE) as other:
        chunks = iter(other)
        next(chunks)
        change(tenant, ws)
        assert end() == "ConnectionResetError"
        other.write(b"\n")
        assert next(chunks).data == b"spared\n"


def test_a_bound_applies_to_a_running_sandbox(tenant):
    with tenant.exec(["python", "-c", HOLD, "db.test"], egress=EgressPolicy(allow=["db.test"])) as command:
        chunks = iter(command)
        next(chunks)
        assert tenant.egress.set_bound(EgressBound()).unconfirmed_nodes == []
        assert b"ConnectionResetError" in b"".join(chunk.data for chunk in chunks)


def test_each_level_bounds_those_beneath_it(tenant):
    def attempt(host, project="default"):
        result = tenant.run(f"curl -s http://{host}/ok", egress=EgressPolicy(allow=["public"]), project=project)
        return result.stdout or result.denials[0].message
    tenant.cli("admin", "egress", "bound", tenant.name, "--allow", "*.test")
    tenant.cli("egress", "bound", "--deny", "other.test")
    tenant.cli("egress", "bound", "--project", "ci", "--allow", "db.test,pypi")
    assert attempt("pypi.org", "ci") == "the operator's bound does not allow it"
    assert attempt("other.test") == "the tenant's bound denies it"
    assert attempt("api.test", "ci") == "the project's bound does not allow it"
    assert attempt("api.test") == attempt("db.test", "ci") == "ok"
    assert tenant.run("curl http://db.test/ok", project="ci").denials[0].reason == "NOT_ALLOWED", "a bound gives none"
    shown = tenant.cli("egress", "bounds", "--project", "ci").stdout.splitlines()
    assert [line.split()[:3] for line in shown[1:]] == [
        ["operator", "*.test", "-"], ["tenant", "public,project", "other.test"], ["project", "db.test,pypi", "-"]]
    tenant.cli("egress", "bound")
    assert attempt("other.test") == "ok"


def test_who_may_change_a_policy_or_a_bound(linked_cluster, tenant):
    ws = tenant.workspaces.create("dev")
    tenant.principals.create("robot", role="developer")
    developer = linked_cluster.client(token=tenant.tokens.create(principal="robot").secret)
    developer.workspaces.get("dev").egress.allow("pypi")
    with pytest.raises(errors.PermissionDenied):
        developer.egress.set_bound(None)
    own = linked_cluster.client(token=tenant.tokens.mint(workspace="dev").secret).workspaces.get("dev")
    with pytest.raises(errors.PermissionDenied):
        own.egress.allow("public")
    assert own.egress.get().allow == ws.egress.get().allow == ["pypi"]


def test_the_cli_edits_a_policy_and_it_lasts_through_stop_and_fork(tenant):
    def policy(name="dev"):
        return json.loads(tenant.cli("egress", "show", name, "--json").stdout)["policy"]
    tenant.cli("create", "dev", "--allow", "pypi", "--deny", "api.test", "--connections", "9")
    assert "different egress policy" in tenant.cli("create", "dev", "--allow", "npm", check=False).stderr
    tenant.cli("create", "dev", "--allow", "pypi")
    tenant.cli("stop", "dev")
    tenant.cli("egress", "allow", "dev", "api.test", "npm")
    tenant.cli("egress", "deny", "dev", "other.test")
    tenant.cli("egress", "add", "dev", "--bandwidth", "1M")
    tenant.cli("egress", "rm", "dev", "npm", "--connections")
    assert "does not name nmp" in tenant.cli("egress", "rm", "dev", "nmp", check=False).stderr
    tenant.cli("fork", "dev", "copy")
    assert policy() == policy("copy") == {"allow": ["pypi", "api.test"], "deny": ["other.test"], "secrets": [],
                                          "identityHosts": [], "bytesPerSecond": "1048576", "connections": 0}
    for name in "dev", "copy":
        assert tenant.cli("exec", name, "--", "curl", "-s", "http://api.test/ok").stdout == "ok"
    assert "pypi api.test" in tenant.cli("get", "dev").stdout
    assert tenant.cli("egress", "set", "dev").stdout.split() == ["allow:", "nothing"]


def test_the_limit_of_connections(tenant):
    result = python(tenant, f"""
def attempt():
    try:
        connection = socket.create_connection(("db.test", {GREETING_PORT}))
        return connection if connection.recv(1) else None
    except OSError:
        return None
kept = [attempt() for _ in range(5)]
print(sum(map(bool, kept)))
kept.pop(0).close()
while not attempt():
    time.sleep(0.05)
""", allow=["db.test"], connections=3)
    assert (result.exit_code, result.stdout) == (0, "3\n")
    assert reasons(result) == {("db.test", GREETING_PORT): "TOO_MANY_CONNECTIONS"}


def test_the_limit_of_bandwidth_is_shared_by_connections(tenant):
    tenant.egress.set_bound(EgressBound(allow=["public"], bytes_per_second=1 << 20))
    result = tenant.run("time (for n in 1 2 3 4; do curl -s http://api.test/bytes/524288 | wc -c & done; wait)",
                        egress=EgressPolicy(allow=["api.test"], bytes_per_second=1 << 30), env={"TIMEFORMAT": "%R"})
    assert result.stdout.split() == ["524288"] * 4 and float(result.stderr) > 1.8


def test_the_log_has_each_decision_and_the_meter_each_byte(tenant):
    size = 5_000_000
    result = tenant.run(f"curl -s http://api.test/bytes/{size} | sha256sum; curl -s other.test; "
                        "head -c 70000 /dev/zero | curl -s --data-binary @- http://a.wild.test/ok >/dev/null",
                        egress=EgressPolicy(allow=["api.test", "*.wild.test:80"]))
    assert result.stdout.split()[0] == hashlib.sha256((BLOCK * 80)[:size]).hexdigest()
    down, up = (logged(tenant, result.sandbox_id, host=host) for host in ("api.test", "a.wild.test"))
    assert (down.reason, down.rule, down.port, down.address, down.count) == ("ALLOWED", "api.test", 80, HOST, 1)
    assert size < down.received_bytes < size + 500 and 70000 < up.sent_bytes < 70500 and up.rule == "*.wild.test:80"
    assert [line.host for line in tenant.egress.log(only_denied=True)] == ["other.test"]
    table = [line.split()[2:5] for line in tenant.cli("egress", "log", result.sandbox_id).stdout.splitlines()]
    assert ["api.test:80", "ALLOWED", "api.test"] in table and ["other.test", "NOT_ALLOWED", "-"] in table

    def metered():
        rows = [*csv.DictReader(tenant.cli("usage", "export").stdout.splitlines())]
        return [sum(int(row[column]) for row in rows) for column in ("ingress_bytes", "egress_bytes")]
    eventually(lambda: metered() == [down.received_bytes + up.received_bytes, down.sent_bytes + up.sent_bytes],
               "the meter to agree with the log")


def test_a_flood_of_refusals_is_counted_in_few_lines(tenant):
    result = python(tenant, """
for n in range(5000):
    try:
        socket.gethostbyname(f"n{n}.test")
    except OSError:
        pass""")
    lines = eventually(lambda: (found := [*tenant.egress.log(workspace=result.sandbox_id)])
                       and sum(line.count for line in found) == 5000 and found, "every refusal to be counted")
    assert len(lines) < 4000


def test_suggest_turns_the_log_into_a_policy_that_works(tenant):
    work = "curl -sf http://pypi.org/ok && curl -sf http://api.test/ok && curl -sf http://db.test/ok"
    ws = tenant.workspaces.create("dev", egress=EgressPolicy(allow=["public"], deny=["other.test"]))
    ws.run(f"{work}; curl other.test; curl {PRIVATE_HOST}")
    ws.egress.replace(EgressPolicy())
    ws.run("curl git.test; curl api.test")
    logged(tenant, "dev", host="api.test", reason="NOT_ALLOWED")
    suggested = shlex.split(tenant.cli("egress", "suggest", "dev").stdout)
    assert suggested == ["api.test:80", "db.test:80", "git.test", "pypi"]
    assert tenant.egress.suggest(only_denied=True).allow == ["api.test", "git.test"]
    tenant.cli("egress", "set", "dev", "--allow", ",".join(suggested))
    assert ws.run(work).stdout == "okokok"


def serve_name(ws):
    ws.spawn("hostname > index.html; exec python -m http.server -b 127.0.0.1 8000")
    ws.wait_for_port(8000)


def test_workspaces_of_one_project_reach_each_other_by_name_on_any_node(tenant):
    peers = [tenant.workspaces.create(name) for name in ("One", "two", "three")]
    stranger = tenant.workspaces.create("stranger", project="elsewhere")
    for ws in *peers, stranger:
        serve_name(ws)
    assert len({ws.info().node for ws in peers}) == 2
    peers[0].sleep()
    web = peers[1]
    web.egress.allow("public")
    assert web.run("curl -s one.bothy.internal:8000").denials[0].reason == "NOT_ALLOWED"
    web.egress.allow("project")
    assert web.run("curl -s one.bothy.internal:8000 three.bothy.internal:8000").stdout.split() == ["One", "three"]
    assert "no workspace" in web.run("curl -s stranger.bothy.internal:8000").denials[0].message
    assert "nothing listens" in web.run("curl -s three.bothy.internal:8001").denials[0].message
    assert fetch(tenant, "two.bothy.internal:8000", allow=["two.bothy.internal:8000"]).stdout == "two\n"
