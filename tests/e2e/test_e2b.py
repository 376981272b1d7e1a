"""E2B's published packages, unmodified. node/e2b/ has the tests that call them."""

import json
import re
import shlex

import bothy
import pytest
from edge_tools import fetch
from harness import ROOT, eventually, run
from outside import HOST, OTHER_HOST
from registries import DIRECTORY, Image, Registry, tar_of

NODE_TESTS = ROOT / "tests/e2e/node"
PAGE = (ROOT / "docs/e2b.md").read_text()


def variables(cluster, token):
    lines = cluster.cli("env", "--e2b", token=token).stdout.splitlines()
    return {"PATH": cluster.env["PATH"], **dict(shlex.split(line)[1].split("=", 1) for line in lines)}


@pytest.fixture
def key(tenant):
    return tenant.tokens.create().secret


def script(cluster, token, code):
    """With nothing but those variables."""
    return run("node", "--input-type=module", "-e", code, cwd=ROOT / "tests", env=variables(cluster, token)).stdout


def test_every_call_of_both_packages(linked_cluster, tenant, key, outside, tmp_path):
    outside.git_password = "password"
    small = Image(tmp_path, "sh", "id", "mkdir", "chown", "touch", "cat").add(tar_of(
        ("etc", DIRECTORY), ("etc/passwd", b"root:x:0:0::/:/bin/sh\n"), ("etc/group", b"root:x:0:\n")))
    image = Registry(outside, 5000).push(small, "a")
    env = {**variables(linked_cluster, key), "MOCK_CA": outside.ca.decode(), "MOCK_IMAGE": image, "MOCK_HOST": HOST,
           "MOCK_OTHER_HOST": OTHER_HOST}
    result = run("node", "-r", NODE_TESTS / "localhost.cjs", "--test-reporter=spec", NODE_TESTS / "e2b/all.mjs",
                 cwd=tmp_path, env=env, check=False, timeout=900)
    assert result.returncode == 0 and re.search(r"pass [1-9]\d+\n. fail 0\n", result.stdout), (
        result.stdout + result.stderr)
    assert [head["X-Key"] for _, path, head in outside.requests if path == "/ok?rule"] == ["s3cret", None]


def test_the_manuals_example_runs(linked_cluster, key):
    assert script(linked_cluster, key, re.search(r"```js\n(.*?)```", PAGE, re.DOTALL)[1]) == "42\n"
    assert linked_cluster.cli_json("env", "--e2b", "--dir", linked_cluster.dir) == {
        name: value for name, value in variables(linked_cluster, linked_cluster.token).items() if name != "PATH"}


def test_quotas_bounds_metering_and_the_audit_log_apply(linked_cluster, tenant, key):
    tenant.tenants.update(tenant.name, quota=bothy.Quota(workspaces=1, requests_per_second=3))
    tenant.egress.set_bound(bothy.EgressBound(allow=["other.test"]))
    found = json.loads(script(linked_cluster, key, """
        import { Sandbox } from "e2b";
        const sandbox = await Sandbox.create({ metadata: { team: "red" } });
        const pause = () => new Promise((resolve) => setTimeout(resolve, 1500));
        await pause();
        const { stdout } = await sandbox.commands.run("for h in api other; do curl -s $h.test/ok || echo no; done");
        await pause();
        const refusal = await Sandbox.create().catch((error) => `${error.name}: ${error.message}`);
        console.log(JSON.stringify({ id: sandbox.sandboxId, stdout, refusal }));"""))
    assert found["stdout"] == "no\nok" and re.match("RateLimitError.*quota", found["refusal"])
    tenant.tenants.update(tenant.name, quota=bothy.Quota())
    eventually(lambda: tenant.usage.cost(labels={"team": "red"}).amount, "a cost under its metadata")
    eventually(lambda: {"WorkspaceService/Create", "ProcessService/Start"} <= {
        item.method for item in tenant.audit.list(target=found["id"])}, "the audit log")


def test_tokens_reach_only_their_own(linked_cluster, tenant, key):
    def ask(path, token, *options, field="X-API-Key"):
        return fetch(linked_cluster, f"{linked_cluster.url}{path}", "-H", f"{field}: {token}", *options)

    def stat(sandbox, token):
        return ask("/filesystem.Filesystem/Stat", token, "-H", f"E2b-Sandbox-Id: {sandbox['sandboxID']}", "-d",
                   '{"path":"/"}', field="X-Access-Token").status
    one, two = (ask("/e2b/v2/sandboxes", key, "-d", "{}").json() for _ in range(2))
    assert [stat(one, token) for token in (one["envdAccessToken"], two["envdAccessToken"], one["trafficAccessToken"],
                                           linked_cluster.token, "wrong")] == [200, 502, 403, 502, 401]
    assert ask(f"/e2b/sandboxes/{one['sandboxID']}", linked_cluster.token).status == 404
    assert ask(f"/e2b/sandboxes/{one['sandboxID']}", one["envdAccessToken"], "-X", "DELETE").status == 403

    plain = tenant.workspaces.create()
    assert ask(f"/e2b/v2/sandboxes/{plain.id}/connect", key, "-d", "{}").status == 404
    assert len(ask("/e2b/v2/sandboxes", key).json()) == 2 and plain.info().limit_time is None

    first, second = (ask("/e2b/volumes", key, "-d", json.dumps({"name": name})).json() for name in "ab")
    assert [ask(f"/e2b/volumecontent/{volume['volumeID']}/dir?path=/../etc", f"Bearer {first['token']}",
                field="Authorization").status for volume in (first, second)] == [404, 401]
    assert ask("/e2b/volumes", first["token"]).status == 401
    tenant.tokens.revoke(key)
    assert stat(one, one["envdAccessToken"]) == 401
    assert ask(f"/e2b/volumecontent/{first['volumeID']}/dir", f"Bearer {first['token']}",
               field="Authorization").status == 401


def test_bad_requests_are_named_and_an_upload_that_is_cut_short_writes_nothing(linked_cluster, tenant, key):
    def send(path, body, *fields):
        headers = [word for field in (f"X-API-Key: {key}", f"X-Access-Token: {key}", *fields) for word in ("-H", field)]
        return fetch(linked_cluster, linked_cluster.url + path, *headers, "--data-binary", body)
    for body, complaint in [("[]", "JSON object"), ('{"timeout":-1}', "whole number"),
                            ('{"metadata":{"a":1}}', "string"),
                            ('{"envVars":{"a=b":""}}', "environment variable")]:
        answer = send("/e2b/v2/sandboxes", body)
        assert answer.json()["code"] == answer.status == 400 and complaint in answer.json()["message"]
    assert "docs/e2b.md" in send("/e2b/nodes", "{}").json()["message"]
    sandbox = send("/e2b/sandboxes", "{}").json()["sandboxID"]
    inside = f"E2b-Sandbox-Id: {sandbox}"
    assert "cut short" in send("/files", '--b\r\nContent-Disposition: form-data; filename="a"\r\n\r\n' + "x" * 100,
                               inside, "Content-Type: multipart/form-data; boundary=b").json()["message"]
    assert "gzip" in send("/files?path=a", "plain", inside, "Content-Encoding: gzip").json()["message"]
    assert not tenant.workspace(sandbox).files.exists("a")
