"""Pipelines: what steps see, what is cached, artifacts, logs and triggers."""

import hashlib
import hmac
import io
import json
import os
import tarfile
import time

import bothy
import pytest
from build_tools import Repository, artifact, built, digests, log, ran, steps, tree
from cli_tools import started
from edge_tools import configure, fetch
from harness import eventually

DIAMOND = """version: 1
steps:
  a: {run: tr a-z A-Z <a.txt >a.out, inputs: a.txt, outputs: a.out}
  b: {run: cat b/* >b.out, inputs: [b, '!b/*.md'], outputs: b.out}
  only-a:
    needs: a
    run: |
      mkdir twice
      cat a.out a.out >twice/a
    outputs: [twice]
  both: {run: cat a.out b.out >both, needs: [a, b], outputs: both}
"""
FILES = {"bothy.yaml": DIAMOND, "a.txt": "a", "b/1": "b", "b/notes.md": "", "README": ""}


def one(run, **more):
    return {"bothy.yaml": json.dumps({"steps": {"it": {"run": run, **more}}})}


def test_changing_one_input_reruns_exactly_the_steps_that_depend_on_it(tenant, tmp_path):
    first = built(tenant, tree(tmp_path, FILES))
    assert ran(first) == {"a", "b", "only-a", "both"} and artifact(tenant, first, "both") == b"Ab"
    for change, expected in [({"README": "new", "b/notes.md": "new"}, set()), ({"b/2": "c"}, {"b", "both"}),
                             ({"a.txt": "z"}, {"a", "only-a", "both"}),
                             ({"a.txt": "Z"}, {"a"}),  # Its output is the same.
                             ({"bothy.yaml": DIAMOND.replace("a.out a.out", "a.out")}, {"only-a"})]:
        assert ran(last := built(tenant, tree(tmp_path, change))) == expected
    assert artifact(tenant, last, "both") == b"Zbc"
    assert len(ran(built(tenant, tmp_path, no_cache=True))) == len(ran(built(tenant, tmp_path, project="other"))) == 4


def test_a_file_saved_on_windows_gives_the_same_build(tenant, tmp_path):
    first = built(tenant, tree(tmp_path, FILES))
    again = built(tenant, tree(tmp_path, {"bothy.yaml": "\ufeff" + DIAMOND.replace("\n", "\r\n")}))
    assert (ran(again), digests(again)) == (set(), digests(first))


@pytest.mark.parametrize("text, words", [
    ("steps:\n  a:\n    run: x\n    output: y\n", "bothy.yaml:4: a step has no `output`"),
    ("\ufeffsteps:\r\n  a:\r\n    run: x\r\n    needs: [b]\r\n", 'bothy.yaml:4: a needs "b", which is no step'),
    ("steps:\n  a:\n\trun: x\n", "bothy.yaml:3: "),
    ("steps:\n  a:\n    run: x\n    inputs: [missing]\n", "bothy.yaml:4: the source has no missing"),
    ("steps:\n  a:\n    run: x\n    outputs: ../up\n", "bothy.yaml:4: "),
    (None, "the source has no file bothy.yaml"),
])
def test_a_mistake_is_reported_with_its_line(tenant, tmp_path, text, words):
    result = tenant.cli("build", tree(tmp_path, {"bothy.yaml" if text else "other": text or ""}), check=False)
    assert result.returncode == 1 and words in result.stderr, result.stderr


def test_a_step_sees_only_what_it_declares(tenant, outside, tmp_path):
    tenant.secrets.set("key", "open sesame", rules=[bothy.SecretRule(host="api.test", header="x-key")])
    tenant.secrets.set("plain", "visible", exposed=True)
    look = "find . -type f | sort >/tmp/seen; (echo ${PLAIN-none} $MODE $CI; ls /cache || :) >>/tmp/seen; "
    pipeline = {"env": {"MODE": "top"}, "steps": {
        "first": {"run": "touch made stray /cache/warm", "outputs": "made", "caches": {"things": "/cache"}},
        "open": {"run": look + "curl -sS http://other.test/ok >>/tmp/seen; cp /tmp/seen .", "needs": "first",
                 "inputs": "src/*.c", "outputs": "seen", "network": "other.test:80", "secrets": ["plain"],
                 "caches": {"things": "/cache"}, "env": {"MODE": "own"}},
        "shut": {"run": look + "! curl -s http://other.test/ok; cp /tmp/seen .", "outputs": "seen"}}}
    build = built(tenant, tree(tmp_path, {"bothy.yaml": json.dumps(pipeline), "src/a.c": "", "src/a.h": ""}))
    assert artifact(tenant, build, "open") == b"./made\n./src/a.c\nvisible own true\nwarm\nok"
    assert artifact(tenant, build, "shut") == b"none top true\n"
    assert (steps(build)["open"].hosts, steps(build)["shut"].hosts) == (["other.test:80"], [])
    assert len({step.sandbox_id for step in build.steps}) == 3
    tenant.secrets.rotate("plain", "changed")
    assert ran(built(tenant, tmp_path)) == {"open"}


def test_steps_run_at_once_on_several_nodes(tenant, tmp_path):
    pipeline = {"steps": {f"s{n}": {"run": f"echo began {n}; sleep 60"} for n in range(4)}}
    build = tenant.builds.create(tree(tmp_path, {"bothy.yaml": json.dumps(pipeline)}))
    eventually(lambda: log(tenant, build).count("began") == 4, "all four to have written")
    eventually(lambda: all(node.sandbox_count for node in tenant.nodes.list()), "a step on each node")
    tenant.cli("build", "cancel", build.id)
    ended = tenant.builds.wait(build, check=False)
    assert {ended.state, *(step.state for step in ended.steps)} == {"canceled"}
    eventually(lambda: not any(node.sandbox_count for node in tenant.nodes.list()), "the sandboxes to end")


def test_steps_take_turns_within_a_quota_and_a_long_log_keeps_its_ends(tenant, tmp_path):
    tenant.tenants.update(tenant.name, quota=bothy.Quota(sandboxes=1))
    pipeline = {"steps": {"a": {"run": "sleep 0.3"}, "b": {"run": "sleep 0.4"}, "noisy": {"run": "seq 1000000"}}}
    text = log(tenant, built(tenant, tree(tmp_path, {"bothy.yaml": json.dumps(pipeline)})))
    assert text.startswith("1\n2\n") and text.endswith("\n1000000\n") and "are left out here" in text
    assert len(text) <= 4 << 20


def test_a_failure_names_its_step_and_a_retry_runs_only_what_is_left(tenant, outside, tmp_path):
    tree(tmp_path, {"bothy.yaml": """steps:
      sound: {run: echo made >out, outputs: out}
      flaky: {run: "printf 'asking\\\\033[2J\\\\n'; curl -sf api.test/ok || exit 7", needs: sound, network: api.test:80}
      later: {run: 'true', needs: flaky}
    """})
    del outside.records["api.test"]
    result = tenant.cli("build", tmp_path, check=False)
    assert result.returncode == 1 and "flaky | asking" in result.stderr and "\033" not in result.stderr
    assert "the step flaky failed: it exited with status 7" in result.stderr
    failed = tenant.builds.get(result.stdout.strip())
    assert [step.state for step in failed.steps] == ["succeeded", "failed", "canceled"]
    assert tenant.cli("build", "logs", failed.id, "flaky").stdout.startswith("asking")
    assert "flaky | asking" in tenant.cli("build", "logs", failed.id).stdout
    outside.reset()
    tree(tmp_path, {"bothy.yaml": None})
    retried = eventually(lambda: tenant.cli("build", "retry", failed.id, check=False).returncode == 0 and
                         next(tenant.builds.list()), "the name to be looked up again")
    assert (ran(retried), retried.origin_build) == ({"flaky", "later"}, failed.id)


@pytest.mark.parametrize("step, options, words", [
    ({"run": "sleep 60", "timeout": "1s"}, {}, "time"), ({"run": "sleep 60"}, {"timeout": 1}, "time"),
    ({"run": "true", "outputs": "none"}, {}, "did not make its output none"),
    ({"run": "false | true\necho on"}, {}, "status 1")])
def test_a_step_fails_at_a_time_limit_or_without_its_output(tenant, tmp_path, step, options, words):
    build = built(tenant, tree(tmp_path, one(**step)), check=False, **options)
    assert build.state == "failed" and words in build.state_message


def test_artifacts_carry_their_provenance_and_verify_names_the_file_that_holds_the_time(tenant, outside, tmp_path):
    repository = Repository(outside)
    commit = repository.commit(one("mkdir out; curl -sS http://api.test/ok >out/steady; date +%s%N >out/stamp; cp "
                                   "/bin/true tool", outputs=["out", "tool"], network=["api.test:80"]))
    build = tenant.builds.get(tenant.cli("build", repository.url).stdout.strip())
    packed = artifact(tenant, build, "it")
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        assert archive.getnames() == ["stamp", "steady"]
    tenant.cli("build", "download", build.id, "tool", "-o", tmp_path / "tool")
    assert os.access(tmp_path / "tool", os.X_OK)

    statement = json.loads(tenant.cli("build", "provenance", build.id).stdout)
    assert statement == tenant.builds.provenance(build)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["subject"] == [{"name": name, "digest": {"sha256": hashlib.sha256(content).hexdigest()}}
                                    for name,
                                    content in [("it/out", packed), ("it/tool", (tmp_path / "tool").read_bytes())]]
    definition = statement["predicate"]["buildDefinition"]
    known = [each["digest"] for each in definition["resolvedDependencies"]]
    assert {"gitCommit": commit} in known and {"sha256": tenant.images.get("default").digest[7:]} in known
    assert definition["internalParameters"]["steps"][-1]["hosts"] == ["api.test:80"]

    repository.commit({"bothy.yaml": "not what was built"})
    result = tenant.cli("build", "verify", build.id, check=False)
    assert (result.returncode, result.stdout.split()) == (1, ["differs:", "out/stamp", "of", "it", "(CONTENT)"])
    assert "out/stamp" in tenant.cli("build", "get", next(tenant.builds.list()).id).stdout
    assert len(tenant.cli("build", "ls").stdout.splitlines()) == 3
    tenant.cli("build", "rm", build.id)
    with pytest.raises(bothy.errors.BuildNotFound):
        tenant.builds.get(build)


def test_a_source_is_a_commit_a_directory_or_a_snapshot(tenant, outside, tmp_path):
    files = {**one("find . -type f -printf '%p %s\\n' | sort >/tmp/list; mv /tmp/list .", inputs=".", outputs="list"),
             "dir/file": "first"}
    repository = Repository(outside, "private")
    commit = repository.commit(files)
    repository.git("tag", "v1")
    repository.commit({"dir/file": "the second"})
    outside.git_password = "pass"
    tenant.secrets.set("git", "pass", rules=[bothy.SecretRule(host="git.test", basic_user="robot")])
    url = repository.url.replace("http:", "https:")
    with pytest.raises(bothy.errors.StepFailed, match="cannot fetch"):
        built(tenant, url)
    ws = tenant.workspaces.create("dev")
    ws.files.upload(f"{tree(tmp_path, files)}/.")
    ws.snapshots.create("first")
    ws.run("rm -r dir", check=True)
    tree(tmp_path, {".git/HEAD": "", "junk/a": "", ".bothyignore": "junk\n.bothyignore\n"})
    sources = [bothy.Source(git_url=url, git_ref=ref, git_secret="git") for ref in (commit, "v1")]
    builds = [built(tenant, each) for each in [*sources, tmp_path, bothy.Source(workspace="dev", snapshot="first")]]
    assert [build.git_commit for build in builds] == [commit, commit, "", ""]
    assert {artifact(tenant, build, "it") for build in builds} == {
        f"./bothy.yaml {len(files['bothy.yaml'])}\n./dir/file 5\n".encode()}
    assert b"dir" not in artifact(tenant, tenant.builds.get(tenant.cli("build", "-w", "dev").stdout.strip()), "it")


def test_both_sdks_pack_a_directory_into_the_same_files(tenant, tmp_path):
    names = ["a/b/c.log", "a/keep.log", "a/b/deep/x", "node_modules/m/i.js", "node_modules/kept", "top.md", "d/top.md",
             "t1", "t22", "é" * 80 + "/long", "sub/.git/HEAD"]
    tree(tmp_path, {**dict.fromkeys(names, "x"), **one("true"),
                    ".bothyignore": "\ufeff# note\r\n**/*.log\r\n!a/keep.log\r\n/node_modules/\r\n!*/kept\r\n*.md\r\n"
                                    "t?\r\na/**/deep\r\n"})
    (tmp_path / "link").symlink_to("/etc/passwd")
    os.mkfifo(tmp_path / "pipe")
    by_cli = tenant.builds.get(tenant.cli("build", tmp_path).stdout.strip()).source_digest
    for digest in by_cli, tenant.blobs.pack(tmp_path).digest:
        with tarfile.open(fileobj=io.BytesIO(b"".join(tenant.blobs.read(digest)))) as archive:
            assert [each.name for each in archive if not each.isdir()] == [
                ".bothyignore", "a/keep.log", "bothy.yaml", "d/top.md", "link", "node_modules/kept", "t22", names[-2]]


def test_a_signed_push_begins_one_build_of_its_commit(linked_cluster, tenant, outside):
    repository = Repository(outside)
    commit = repository.commit(one("cp note out", inputs="note", outputs="out") | {"note": "pushed"})
    repository.commit({"note": "later"})
    made = json.loads(tenant.cli("trigger", "create", "ci", repository.url, "--json").stdout)

    def push(ref, secret=made["secret"]):
        body = json.dumps({"ref": ref, "after": commit}).encode()
        signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
        return fetch(linked_cluster, made["trigger"]["url"], "-H", f"X-Hub-Signature-256: sha256={signature}",
                     body=body)
    assert [push("refs/heads/main", "wrong").status, push("refs/heads/other").status] == [401, 200]
    assert list(tenant.builds.list()) == []
    answer, repeated = push("refs/heads/main"), push("refs/heads/main")
    assert (answer.status, repeated.status) == (202, 200)
    build = tenant.builds.wait(answer.json()["build"])
    assert (build.trigger, build.git_commit, artifact(tenant, build, "it")) == ("ci", commit, b"pushed")
    assert [each.id for each in tenant.builds.list()] == [build.id]
    assert made["secret"] not in tenant.cli("trigger", "ls", "--json").stdout + repr(list(tenant.triggers.list()))
    tenant.cli("trigger", "rm", "ci")
    assert push("refs/heads/main").status == 401


@pytest.mark.parametrize("program, runs", [("scheduler", 1), ("worker", 2), ("edge", 2)])
def test_a_build_survives_a_restart(own_cluster, own_client, tmp_path, program, runs):
    pipeline = {"steps": {
        "first": {"run": "echo x >>/count/first; echo one >out", "outputs": "out", "caches": {"count": "/count"}},
        "slow": {"run": "echo x >>/count/slow; echo waiting; until [ -e /count/go ]; do sleep 0.1; done; "
                        "echo two >>out",
                 "needs": "first", "outputs": "out", "caches": {"count": "/count"}}}}
    ws = own_client.workspaces.create("looker", mounts=[bothy.Mount(cache="count", path="/count")])
    build = own_client.builds.create(tree(tmp_path, {"bothy.yaml": json.dumps(pipeline)}))
    watch = own_client.builds.watch(build)
    assert next(news.log for news in watch if news.log) == b"waiting\n"
    follower = own_cluster.connections.enter_context(started(own_cluster, "build", "logs", "-f", build.id, "slow"))
    assert follower.stdout.readline() == b"waiting\n"
    eventually(lambda: own_client.builds.get(build).steps[0].end_time, "the first step's end")
    own_cluster.restart(program)
    eventually(lambda: ws.run("cat /count/slow").stdout == "x\n" * runs, "the step to be running", 40)
    ws.run("touch /count/go", check=True)
    later = list(watch)
    assert later[-1].build.state == "succeeded" and artifact(own_client, later[-1].build, "slow") == b"one\ntwo\n"
    assert ws.run("cat /count/first /count/slow").stdout == "x\n" * (1 + runs)
    rest = follower.stdout.read() + b"".join(news.log for news in later)
    assert follower.wait() == 0 and (runs > 1 or rest == b"")


def test_a_build_and_its_artifacts_go_when_their_time_is_up(own_cluster, tmp_path):
    configure(own_cluster.up(), "scheduler", collect_after="1s")
    own_cluster.restart("scheduler")
    client = own_cluster.client()
    brief = built(client, tree(tmp_path, one("echo brief")), retention=1)
    kept = built(client, tree(tmp_path, one("echo kept >out", outputs="out")))

    def left():
        time.sleep(0.5)
        client.cluster.collect()
        return [build.id for build in client.builds.list()]
    eventually(lambda: left() == [kept.id] and left() and left() and left(), "the build to go")
    with pytest.raises(bothy.errors.BlobNotFound):
        list(client.blobs.read(brief.steps[0].log_digest))
    assert artifact(client, kept, "it") == b"kept\n"
    for pack in own_cluster.dir.glob("data/store/**/*"):
        if pack.is_file() and pack.read_bytes() == b"kept\n":
            pack.write_bytes(b"kepT\n")
    with pytest.raises(bothy.errors.DataLoss):
        artifact(client, kept, "it")
