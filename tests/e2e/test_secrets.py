"""Secrets that the gateway puts on requests, exposed ones, and the signed identity."""

import base64
import concurrent.futures
import hashlib
import json
import uuid

import grpc
import jwt
import pytest
from bothy import PIPE, EgressPolicy, SecretRule, errors
from harness import eventually, run
from outside import GRPC_PORT, IMPOSTOR_PORT, logged, reasons
from outside_web import BLOCK

PLACEHOLDER = "bothy-secret-placeholder"


def new_value():
    return f"sk-{uuid.uuid4().hex}"


def with_secret(tenant, host="api.test", **rule):
    """A workspace that has the secret `key`, and its value."""
    value = new_value()
    tenant.secrets.set("key", value, rules=[SecretRule(host=host, **rule)])
    return tenant.workspaces.create("dev", egress=EgressPolicy(secrets=["key"])), value


def seen(outside, name="Authorization"):
    return [headers.get_all(name) for *_, headers in outside.requests]


def test_git_clones_with_a_token_that_is_nowhere_to_be_found(linked_cluster, tenant, outside, tmp_path):
    token = outside.git_password = new_value()
    tenant.cli("secret", "set", "git-token", "--host", "git.test", "--basic-user", "robot", input=token + "\n")
    tenant.cli("create", "dev", "--secret", "git-token")
    ws = tenant.workspaces.get("dev")
    clone = ws.run("GIT_TRACE_CURL=/workspace/trace GIT_TRACE_REDACT=0 git clone https://git.test/private.git && "
                   "cat private/README && cd private && git push origin HEAD:refs/heads/pushed")
    assert (clone.exit_code, clone.stdout) == (0, "from git\n"), clone.stderr
    assert logged(tenant, "dev", host="git.test").secrets == ["git-token"]
    environment = ws.run("env; sudo cat /proc/[0-9]*/environ").stdout
    assert f"GIT_TOKEN={PLACEHOLDER}" in environment

    canary = new_value()
    ws.files.write_text("canary", canary)
    ws.spawn(["echo", canary]).wait()
    tenant.cli("snapshot", "dev", "after")
    tenant.cli("snapshot", "export", "dev", "after", "-o", tmp_path / "after.tar.zst")
    run("zstd", "-dq", tmp_path / "after.tar.zst")
    answers = [environment, clone.stderr, *(tenant.cli(*words.split(), "--json").stdout for words in [
        "secret ls", "get dev", "egress show dev", "egress log", "audit", "events"])]
    (tmp_path / "answers").write_text("".join(answers))
    pool = f"/proc/{linked_cluster.spawner(ws.info().node)}/root/pool/"

    def holders(*texts):
        patterns = [word for text in texts for word in ("-e", text)]
        return run("grep", "-rlaF", "-D", "skip", "--exclude=pool.img", *patterns, tmp_path, pool, linked_cluster.dir,
                   check=False).stdout
    found = holders(canary)
    assert all(place in found for place in ("after.tar", "/disks/", "/snapshots/", "/spools/")), found
    assert "appendonly" in holders("git-token"), "the search covers Redis's files"
    assert holders(token, base64.b64encode(f"robot:{token}".encode()).decode(), token.encode().hex()) == ""


@pytest.mark.parametrize("command", [
    "curl -sSf https://api.test/ok",
    "curl -sSf --http1.1 https://api.test/ok",
    "python -c 'import urllib.request as r; print(r.urlopen(\"https://api.test/ok\").read().decode())'",
    "node -e 'fetch(\"https://api.test/ok\").then(r => r.text()).then(console.log)'",
], ids=["curl", "curl-http1", "python", "node"])
def test_the_images_clients_trust_the_gateway_with_an_empty_environment(tenant, outside, command):
    ws, value = with_secret(tenant)
    result = ws.run(["env", "-i", "sh", "-c", command])
    assert result.stdout.strip() == "ok", result.stderr
    assert seen(outside) == [[f"Bearer {value}"]]


def test_pip_and_requests_trust_it_too_and_so_does_a_rebuilt_store(tenant, outside):
    ws, value = with_secret(tenant, "pypi.org")
    ws.run("sudo update-ca-certificates --fresh && pip install -q tiny && "
           "python -c 'from pip._vendor import requests; requests.get(\"https://pypi.org/ok\")'", check=True)
    assert {header for headers in seen(outside) for header in headers} == {f"Bearer {value}"}


def test_only_the_bound_host_is_intercepted(tenant, outside):
    ws, _ = with_secret(tenant)
    ws.egress.allow("other.test")
    issuer = "curl -ksv https://{}/ok 2>&1 | grep issuer:"
    assert "bothy gateway CA" in ws.run(issuer.format("api.test")).stdout
    assert "mock authority" in ws.run(issuer.format("other.test")).stdout
    assert seen(outside)[1] is None


def test_a_rule_binds_methods_and_paths(tenant, outside):
    ws, value = with_secret(tenant, methods=["GET", "TRACE"], paths=["/v1/mine/*", "/ok"], header="X-Key",
                            format="key={};")
    requests = {"/v1/mine/a?b=../c": True, "/ok?q": True, "/ok/more": False, "/v1/yours": False,
                "/v1/mine/../yours": False, "/v1/mine/%2E%2e/yours": False, "/v1/mine/a -X DELETE": False,
                "/v1/mine/a -X TRACE": False, "/v1/mine/a -H X-HTTP-Method-Override:DELETE": False}
    ws.run(" && ".join(f'curl -sf --path-as-is -H "X-Key: $KEY" -H "x-key: twice" https://api.test{request}'
                       for request in requests), check=True)
    assert seen(outside, "X-Key") == [[f"key={value};"] if bound else [PLACEHOLDER, "twice"]
                                      for bound in requests.values()]


def test_the_secret_goes_to_no_other_server(tenant, outside):
    value = new_value()
    tenant.secrets.set("key", value, rules=[SecretRule(host="api.test"), SecretRule(host=f"api.test:{IMPOSTOR_PORT}")])
    ws = tenant.workspaces.create(egress=EgressPolicy(secrets=["key"]))
    impostor = ws.run(f"curl -sk https://api.test:{IMPOSTOR_PORT}/ok")
    assert reasons(impostor) == {("api.test", IMPOSTOR_PORT): "UNTRUSTED_CERTIFICATE"}
    assert "cannot verify the server" in impostor.stdout
    for command, refusal in [("curl -H 'Host: other.test' https://api.test/ok", "NAME_MISMATCH"),
                             ("curl -k --connect-to ::api.test: https://other.test/ok", "NAME_MISMATCH"),
                             ("curl http://api.test:443/ok", "NOT_HTTPS"), ("curl http://api.test/ok", "NOT_ALLOWED")]:
        assert [*reasons(ws.run(command)).values()] == [refusal]
    assert outside.requests == []
    ws.egress.allow("api.test:80")
    ws.run("curl -sf http://api.test/ok", check=True)
    assert seen(outside) == [None]


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_bodies_pass_byte_for_byte(tenant, outside, version):
    ws, _ = with_secret(tenant)
    size = 20_000_000
    result = ws.run(f"(head -c {size} /dev/urandom; echo $KEY) > body; sha256sum < body; "
                    f"curl -s {version} -T body https://api.test/ok; echo; "
                    f"curl -s {version} -T - https://api.test/ok < body; echo; "
                    f"curl -s {version} https://api.test/bytes/{size} | sha256sum", check=True)
    sent, whole, chunked, received = (line.split()[0] for line in result.stdout.splitlines())
    assert sent == whole == chunked and received == hashlib.sha256((BLOCK * 320)[:size]).hexdigest()
    assert size < logged(tenant, "dev").sent_bytes < size * 1.01


CONVERSE = r"""
import socket, ssl
def begin(head):
    connection = ssl.create_default_context().wrap_socket(socket.create_connection(("api.test", 443)),
                                                          server_hostname="api.test")
    connection.sendall(head + b"Host: api.test\r\n\r\n")
    return connection
def await_text(connection, text, got=b""):
    while text not in got:
        got += connection.recv(999) or exit("it ended")
streamed = begin(b"POST /mirror HTTP/1.1\r\nTransfer-Encoding: chunked\r\n")
switched = begin(b"GET /switch HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n")
await_text(switched, b" 101 ")
for word in b"one", b"two":
    streamed.sendall(b"3\r\n" + word + b"\r\n")
    await_text(streamed, word)
    switched.sendall(word)
    await_text(switched, word)
"""


def test_bodies_stream_both_ways_and_upgrades_pass(tenant, outside):
    ws, value = with_secret(tenant)
    ws.run(["python", "-c", CONVERSE], timeout=30, check=True)
    assert seen(outside) == [[f"Bearer {value}"]] * 2


def test_many_requests_share_a_connection_and_its_bandwidth(tenant, outside):
    ws, _ = with_secret(tenant)
    assert ws.run("curl -s https://api.test/ok/[1-20]").stdout == "ok" * 20
    assert len(outside.connections) == 1
    assert ws.run("curl -sZ https://api.test/ok/[1-200]").stdout == "ok" * 200
    ws.egress.add(EgressPolicy(bytes_per_second=1 << 20))
    slow = ws.run("curl -s -o /dev/null -w '%{size_download} %{time_total}' https://api.test/bytes/1500000").stdout
    assert slow.split()[0] == "1500000" and float(slow.split()[1]) > 1.2


def test_grpc_gets_the_secret_and_keeps_its_trailers(tenant, outside):
    def answer(request, context):
        return request + dict(context.invocation_metadata())["authorization"].encode()[:9]
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(1), [
        grpc.method_handlers_generic_handler("mock", {"Call": grpc.unary_unary_rpc_method_handler(answer)})])
    credentials = grpc.ssl_server_credentials([(outside.key, outside.chain)])
    outside.inside(lambda: server.add_secure_port(f"[::]:{GRPC_PORT}", credentials))
    server.start()
    try:
        ws, _ = with_secret(tenant, f"api.test:{GRPC_PORT}")
        result = ws.run("curl -sS -D - -H content-type:application/grpc -H te:trailers --data-binary @- "
                        f"https://api.test:{GRPC_PORT}/mock/Call", stdin=b"\0\0\0\0\3hi ")
    finally:
        server.stop(0).wait()
    assert "hi Bearer sk" in result.stdout and "grpc-status: 0" in result.stdout


def test_rotation_and_deletion_apply_to_an_open_connection(tenant, outside):
    ws, first = with_secret(tenant)
    ws.egress.allow("api.test")
    second = new_value()
    ask = ("import http.client, sys\nconnection = http.client.HTTPSConnection('api.test')\nfor line in sys.stdin:\n"
           "    connection.request('GET', '/ok'); print(connection.getresponse().read(), flush=True)")
    with ws.exec(["python", "-c", ask], stdin=PIPE) as command:
        chunks = iter(command)
        for change in [None, ("rotate", "key"), ("rm", "key")]:
            if change:
                tenant.cli("secret", *change, input=second)
            command.write(b"\n")
            next(chunks)
    assert seen(outside) == [[f"Bearer {first}"], [f"Bearer {second}"], None]
    assert len(outside.connections) == 1


def test_a_secret_is_its_projects_alone_and_write_only(tenant, outside):
    tenant.secrets.set("key", new_value(), rules=[SecretRule(host="api.test")], project="ci")
    with pytest.raises(errors.SecretNotFound):
        tenant.run("true", egress=EgressPolicy(secrets=["key"]))
    with pytest.raises(errors.InvalidArgument, match="value is empty"):
        tenant.secrets.set("key", "", rules=[SecretRule(host="other.test")], project="ci")
    with pytest.raises(errors.FailedPrecondition, match="holds the secret key"):
        tenant.projects.delete("ci")
    assert tenant.secrets.rotate("key", new_value(), project="ci").secret.version == 2
    assert [(secret.name, secret.env, secret.rules[0].host) for secret in tenant.secrets.list()] == [
        ("key", "KEY", "api.test")]
    assert tenant.run("curl -s https://api.test/ok", egress=EgressPolicy(secrets=["key"]), project="ci").stdout == "ok"


@pytest.mark.parametrize("options, value, advice", [
    ([], "value1", "--host"), (["--host", "api.test", "--expose"], "value1", "--host"),
    (["--host", "203.0.113.1"], "value1", "give a name"), (["--host", "api.test"], "a\r\nX-Evil: b", "line break"),
    (["--host", "api.test", "--header", "Host"], "value1", "cannot set the header"),
    (["--host", "api.test", "--path", "/a/*/b"], "value1", "only at the end"),
    (["--host", "api.test", "--format", "Token"], "value1", "one {}"), (["--expose"], "short", "cannot be masked"),
    (["--expose", "--env", "A=B"], "value1", "cannot name a variable"), (["--expose"], "a\0bcdefg", "not UTF-8 text"),
    (["--expose"], "x" * 9000, "over 8 KiB"), (["--expose"], "", "empty"),
], ids=lambda value: str(value)[:30])
def test_a_bad_secret_is_refused_with_the_cause(tenant, options, value, advice):
    refused = tenant.cli("secret", "set", "key", *options, input=value, check=False)
    assert refused.returncode == 125 and advice in refused.stderr and "value1" not in refused.stderr
    assert [*tenant.secrets.list()] == []


@pytest.mark.parametrize("saved", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n"])
def test_a_value_is_read_as_editors_save_it(tenant, outside, tmp_path, saved):
    (tmp_path / "key").write_bytes(saved.format("sk-é1").encode())
    tenant.cli("secret", "set", "key", "--host", "api.test", "--header", "X-Key", "--from-file", tmp_path / "key")
    tenant.cli("run", "--secret", "key", "--", "curl", "-s", "https://api.test/ok")
    assert seen(outside, "X-Key") == [["sk-é1".encode().decode("latin-1")]]


def test_an_exposed_secret_is_a_variable_and_is_masked_in_all_output(linked_cluster, tenant):
    value = new_value()
    stars = "*" * len(value)
    tenant.cli("secret", "set", "db.password", "--expose", input=value)
    policy = EgressPolicy(secrets=["db.password"])
    assert tenant.run("echo $DB_PASSWORD; printf %s $DB_PASSWORD | sha256sum", egress=policy).stdout.split()[:2] == [
        stars, hashlib.sha256(value.encode()).hexdigest()]
    ws = tenant.workspaces.create("dev", egress=policy)
    in_pieces = 'printf "a ${DB_PASSWORD:0:9}" >&2; sleep 0.02; printf "${DB_PASSWORD:9} sk-" >&2'
    assert ws.run(in_pieces).stderr == f"a {stars} sk-"
    assert ws.run("yes $DB_PASSWORD | head -20000").stdout == f"{stars}\n" * 20000
    started = tenant.cli("exec", "dev", "-d", "-c", "echo $DB_PASSWORD; printf sk; sleep 600").stdout.strip()
    eventually(lambda: tenant.cli("logs", "dev", started).stdout == f"{stars}\nsk", "all of the output")
    tenant.cli("service", "create", "dev", "app", "-c", "echo $DB_PASSWORD ${#DB_PASSWORD}; sleep 600")
    eventually(lambda: f"{stars} {len(value)}" in tenant.cli("service", "logs", "dev", "app").stdout, "the service")

    tenant.secrets.rotate("db.password", "first line\nsecond line")
    assert ws.run('echo "$DB_PASSWORD"').stdout == "*" * 22 + "\n"
    assert tenant.cli("exec", "dev", "-t", "-c", 'echo "$DB_PASSWORD"').stdout.split() == ["*" * 10, "*" * 11]
    tenant.cli("service", "restart", "dev", "app")
    eventually(lambda: "* 22" in tenant.cli("service", "logs", "dev", "app").stdout, "the service to get the new value")
    ws.stop()
    pool = f"/proc/{linked_cluster.spawner(ws.info().node)}/root/pool/"
    assert run("grep", "-rlaF", "-D", "skip", "--exclude=pool.img", value, pool, linked_cluster.dir,
               check=False).stdout == ""


def test_the_identity_verifies_with_the_published_keys(linked_cluster, tenant, outside):
    ws = tenant.workspaces.create("dev", project="ci",
                                  egress=EgressPolicy(identity_hosts=["api.test"], allow=["other.test"]))
    ws.run("curl -sf -H 'Bothy-Identity: forged' https://api.test/ok && curl -ksf https://other.test/ok", check=True)
    sandbox = tenant.run("curl -sf https://api.test/ok", egress=EgressPolicy(identity_hosts=["*.test"]), check=True)
    (token,), none, (sandboxes,) = seen(outside, "Bothy-Identity")
    assert none is None
    discovery = json.loads(linked_cluster.curl(f"{linked_cluster.url}/.well-known/openid-configuration").stdout)
    keys = jwt.PyJWKSet.from_json(linked_cluster.curl(discovery["jwks_uri"]).stdout)

    def verify(token, audience="https://api.test"):
        return jwt.decode(token, keys[jwt.get_unverified_header(token)["kid"]].key, ["ES256"], audience=audience,
                          issuer=discovery["issuer"])
    claims = verify(token)
    assert claims.pop("exp") - claims.pop("iat") <= 330
    assert claims == {"iss": linked_cluster.url, "aud": "https://api.test", "sub": ws.id, "tenant": tenant.name,
                      "project": "ci", "workspace": "dev", "sandbox": False}
    assert (verify(sandboxes)["sub"], verify(sandboxes)["sandbox"]) == (sandbox.sandbox_id, True)
    with pytest.raises(jwt.InvalidAudienceError):
        verify(token, "https://other.test")
    with pytest.raises(jwt.InvalidSignatureError):
        verify(token.rpartition(".")[0] + "." + sandboxes.rpartition(".")[2])
