"""Releases: from a commit to a URL, approvals, switching under load, and rollback."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import bothy
import pytest
from build_tools import Repository, built, digests, ran, tree
from edge_tools import bearer, fetch, running_curl
from harness import eventually, run, unique

SERVER = """const http = require("http"), os = require("os"), version = require("./version.json");
http.createServer((request, response) => {
  if (request.url != "/slow") return response.end(`${version} ${process.env.MODE ?? "-"} ${os.hostname()}`);
  response.write("begun\\n");
  setTimeout(() => response.end(version), 4000);
}).listen(process.env.PORT);
"""
NODE_APP = {
    "package.json": json.dumps({"name": "app", "version": "1.0.0", "dependencies": {"tiny": "1.0.0"},
                                "scripts": {"build": "node build.js", "test": "node --test"}}),
    "build.js": 'require("fs").cpSync("src", "dist", {recursive: true});',
    "src/server.js": 'require("tiny");\n' + SERVER, "src/version.json": '"node-1"',
    "app.test.js": 'require("node:test")("it has a version", () => require("assert")(require("./src/version.json")));',
    "ca.pem": "", "bothy.yaml": """
env: {NODE_EXTRA_CA_CERTS: ca.pem}
steps:
  install:
    run: npm install --no-audit --no-fund --no-update-notifier
    inputs: [package.json, ca.pem]
    outputs: [node_modules]
    network: [npm]
  test: {run: npm test, needs: install, inputs: .}
  bundle: {run: npm run build, needs: install, inputs: [package.json, build.js, src], outputs: dist}
release:
  needs: [install, test, bundle]
  run: [node, dist/server.js]
  port: 3000
  ready: /
"""}
C_APP = {"Makefile": "server: main.o\n\t$(CC) -o $@ $^\n", "main.c": r"""#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(void) {
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = { AF_INET, htons(atoi(getenv("PORT"))) };
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, 64) < 0) return 1;
    for (char request[4096];;) {
        int fd = accept(listener, NULL, NULL);
        if (read(fd, request, sizeof request) > 0)
            dprintf(fd, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 15\r\n\r\nc-1 %s", __DATE__);
        close(fd);
    }
}
""", "bothy.yaml": """
steps:
  compile: {run: make CFLAGS=-g, inputs: [Makefile, '*.c'], outputs: server}
release: {needs: compile, run: ./server, port: 8080}
"""}


def app(folder, version, **release):
    return tree(folder, {"server.js": SERVER, "version.json": json.dumps(version), "bothy.yaml": json.dumps({
        "steps": {"check": {"run": "node --check server.js", "inputs": "server.js"}},
        "release": {"run": ["node", "server.js"], "port": 3000, "inputs": ["*.js", "*.json"], **release}})})


def words(cluster, url, *options):
    response = fetch(cluster, url, *options)
    assert response.status == 200, response.body
    return response.body.decode().split()


@pytest.fixture
def person(linked_cluster, tenant):
    def make(name, role="developer"):
        tenant.principals.create(name, role)
        token = tenant.tokens.create(principal=name).secret
        made = linked_cluster.client(token=token)
        made.cli = lambda *argv, **options: linked_cluster.cli(*argv, token=token, **options)
        return made
    return make


@pytest.mark.parametrize("files, answer", [(NODE_APP, "node-1"), (C_APP, "c-1")], ids=["node", "c"])
def test_a_commit_becomes_an_artifact_and_a_url_and_builds_the_same_twice(linked_cluster, tenant, outside, files,
                                                                          answer):
    repository = Repository(outside)
    commit = repository.commit({**files, "ca.pem": outside.ca})
    build = built(tenant, bothy.Source(git_url=repository.url, git_ref=commit))
    again = built(tenant, repository.url, no_cache=True)
    assert len(ran(again)) == len(again.steps) and digests(again) == digests(build)
    assert "came out the same" in tenant.cli("build", "verify", build.id).stdout

    url = tenant.cli("release", "create", build.id, "staging").stdout.strip()
    assert fetch(linked_cluster, url).status in (401, 404)
    assert words(linked_cluster, url, *bearer(tenant.tokens.create().secret))[0] == answer
    (release,) = tenant.releases.list()
    assert (release.state, release.git_commit, release.app.files.digest) == ("serving", commit,
                                                                             digests(build)["release/."])


def test_release_and_rollback_under_load_fail_no_request(linked_cluster, tenant, tmp_path):
    url = tenant.environments.set("live", route=unique("shop"), public=True, replicas=2).environment.url
    first = tenant.deploy(app(tmp_path, "v1"), "live")
    assert len({words(linked_cluster, url)[2] for _ in range(8)}) == 2
    assert len({tenant.workspaces.get(replica).info().node for replica in first.replicas}) == 2
    second = built(tenant, app(tmp_path, "v2"))
    over, reports = threading.Event(), []

    def load():
        while not over.is_set():
            reports.append(run("h2load", "-n", 1000, "-c", 4, "-m", 4, f"--connect-to=127.0.0.1:{linked_cluster.port}",
                               url).stdout)

    with ThreadPoolExecutor() as pool:
        loading = [pool.submit(load) for _ in range(2)]  # So that one is sending while the other starts again.
        try:
            eventually(lambda: reports, "the load")
            with running_curl(linked_cluster, f"{url}/slow") as slow:
                assert slow.stdout.readline() == b"begun\n"
                tenant.cli("release", "create", second.id, "live")
                assert (slow.stdout.read(), words(linked_cluster, url)[0]) == (b"v1", "v2")
            assert tenant.cli("rollback", "live").stdout.strip() == url
            assert words(linked_cluster, url)[0] == "v1"
        finally:
            over.set()
        assert [each.result() for each in loading] == [None, None]
    assert {re.search("status codes: (.*)", report)[1] for report in reports} == {"1000 2xx, 0 3xx, 0 4xx, 0 5xx"}
    history = list(tenant.releases.list(environment="live"))
    assert [(each.state, each.rollback_of) for each in history] == [("serving", first.id), ("replaced", ""),
                                                                    ("replaced", "")]
    assert {ws.id for ws in tenant.workspaces.list()} == set(history[0].replicas)


@pytest.mark.parametrize("broken",
                         [{"run": "echo no such database; exit 3"}, {"run": "echo no such database; sleep 60"}],
                         ids=["exits", "hangs"])
def test_a_release_that_is_not_ready_leaves_the_old_serving(linked_cluster, tenant, tmp_path, broken):
    url = tenant.cli("deploy", "--public", app(tmp_path, "v1")).stdout.strip()
    result = tenant.cli("deploy", app(tmp_path, "v2", ready_timeout="2s", **broken), check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "start | no such database" in result.stderr and "did not become ready" in result.stderr
    failed, serving = tenant.releases.list()
    assert (failed.state, serving.state, words(linked_cluster, url)[0]) == ("failed", "serving", "v1")
    assert [ws.id for ws in tenant.workspaces.list()] == serving.replicas


def test_an_author_cannot_approve_and_a_changed_artifact_needs_a_new_approval(linked_cluster, tenant, person, tmp_path):
    ann, bob, cat = person("ann"), person("bob"), person("cat")
    tenant.cli("environment", "set", "production", "--public", "--require", "check")
    tenant.cli("environment", "set", "production", "--approvals", "1", "--env", "MODE=live")
    environment = tenant.environments.get("production")
    assert environment.rule == bothy.ReleaseRule(steps=["check"], approvals=1)
    for change in {"rule": bothy.ReleaseRule()}, {"env": {"MODE": "other"}}:
        with pytest.raises(bothy.errors.PermissionDenied):
            ann.environments.set("production", **change)
    with pytest.raises(bothy.errors.RuleNotMet, match="check"):
        ann.deploy(app(tmp_path, "v1"), "production", pipeline="release: {run: x, port: 1}")
    refused = ann.cli("deploy", "--to", "production", "--run", "x", tmp_path, check=False)
    assert refused.returncode == 1 and 'whose step "check" has passed' in refused.stderr

    release = bob.releases.create(built(ann, tmp_path), "production")
    assert (release.state, release.authors) == ("pending", ["ann", "bob"])
    for author in ann, bob:
        with pytest.raises(bothy.errors.PermissionDenied, match="is an author"):
            author.releases.approve(release)
    assert fetch(linked_cluster, environment.url).status != 200
    assert cat.cli("release", "approve", release.id, "-m", "Looks right").stdout.strip() == environment.url
    assert words(linked_cluster, environment.url)[:2] == ["v1", "live"]
    assert re.search("approved: +by cat at .*: Looks right", ann.cli("release", "get", release.id).stdout)

    result = ann.cli("deploy", "--to", "production", app(tmp_path, "v2"))
    changed = ann.releases.get(result.stdout.strip())
    assert "waits for approval" in result.stderr
    assert (changed.state, changed.approvals, changed.digest != release.digest) == ("pending", [], True)
    with pytest.raises(bothy.errors.FailedPrecondition, match="look at it again"):
        cat.releases.approve(changed.id, digest=release.digest)
    assert words(linked_cluster, environment.url)[0] == "v1"
    cat.releases.wait(cat.releases.approve(changed))
    back = ann.releases.wait(ann.releases.rollback("production"))
    assert (back.digest, back.rollback_by, words(linked_cluster, environment.url)[0]) == (release.digest, "ann", "v1")
    assert [line.split()[-1] for line in ann.cli("release", "ls", "production").stdout.splitlines()[1:]] == ["cat"] * 3
    unwanted = ann.releases.create(changed.build, "production")
    cat.cli("release", "cancel", unwanted.id)
    assert ann.releases.get(unwanted).state == "canceled"


def test_nothing_but_a_release_changes_what_an_environment_serves(linked_cluster, tenant, tmp_path):
    route = tenant.environments.set("live", public=True).environment.route
    release = tenant.deploy(app(tmp_path, "v1"), "live")
    replica, other = tenant.workspace(release.replicas[0]), tenant.workspaces.create("other")
    for change in [lambda: replica.run("true"), lambda: replica.files.write_text("version.json", '"evil"'),
                   replica.delete,
                   replica.stop, lambda: replica.services.stop("app"), lambda: other.routes.create(80, name=route),
                   lambda: tenant.names.delete(route), lambda: replica.egress.allow("pypi"),
                   lambda: tenant.builds.delete(release.build)]:
        with pytest.raises((bothy.errors.PermissionDenied, bothy.errors.FailedPrecondition,
                            bothy.errors.AlreadyExists)):
            change()
    assert replica.files.read_text("version.json") == '"v1"'
    linked_cluster.cli("up", "--dir", linked_cluster.dir, "--restart", timeout=300)
    eventually(lambda: fetch(linked_cluster, release.url).body.startswith(b"v1"), "the app")
    assert release.url in tenant.cli("environment", "ls").stdout
    tenant.cli("environment", "rm", "live")
    assert [ws.name for ws in tenant.workspaces.list()] == ["other"] and list(tenant.releases.list()) == []
    assert fetch(linked_cluster, release.url).status != 200


def test_deploy_takes_a_command_a_dockerfile_or_a_workspace(linked_cluster, tenant, tmp_path):
    def deployed(*options):
        return words(linked_cluster, tenant.cli("deploy", "--public", *options, cwd=tmp_path).stdout.strip())[0]
    tree(app(tmp_path, "command"), {"bothy.yaml": None})
    assert "--run" in tenant.cli("deploy", tmp_path, check=False).stderr
    assert deployed("--run", "node server.js") == "command"
    tree(tmp_path,
         {"version.json": '"docker"', "Dockerfile": "FROM default\nCOPY . .\nEXPOSE 3000\nCMD node server.js\n"})
    assert deployed() == "docker"
    tenant.workspaces.create("dev").files.upload(f"{app(tmp_path, 'workspace')}/.")
    assert deployed("--workspace", "dev") == "workspace"
