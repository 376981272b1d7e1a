"""The short fault runs, and that each of the checker's rules can fail."""

import json
from pathlib import Path

import pytest
from checker import check
from fleet import find_weed
from harness import run


def run_faults(*options):
    find_weed()
    done = run(Path(__file__).with_name("run"), *options, check=False, timeout=900)
    assert done.stdout.endswith("}\n"), done.stdout + done.stderr
    print(done.stdout)
    return done.returncode, json.loads(done.stdout.splitlines()[-1])


def test_nothing_that_was_acknowledged_is_lost():
    status, report = run_faults("--seconds", 120, "--seed", 1, "--first", "ghost")
    assert (status, report["violations"]) == (0, [])
    assert report["moves"] >= 2 and report["usage_rows"] and report["faults"] > 1
    assert {"create", "save", "revoke", "route"} <= report["acknowledged"].keys()


def test_the_checker_fails_when_fencing_is_off():
    status, report = run_faults("--seconds", 0, "--unfenced", "--first", "ghost")
    assert status == 1 and any(each.startswith(("stale disk", "lost write")) for each in report["violations"])


def entry(kind, at, **fields):
    return {"kind": kind, "start": at, "end": at + 0.5, **fields}


def write(at, generation, *lines):
    return entry("write", at, workspace="w", generation=generation, line=lines[-1], lines=lines, boot=f"b{generation}")


def second(us):
    return {"workspace_id": "w", "state": "running", "time": "noon", "duration_us": us}


HISTORY = [
    entry("create", 0, workspace="w"), write(1, 1, "a"), entry("save", 2, workspace="w", generation=1, line="a"),
    entry("snapshot", 3, workspace="w", snapshot="s", line="a"), write(4, 1, "a", "unsaved"), write(5, 2, "a", "b"),
    entry("revoke", 6, token="t", unconfirmed=[]), entry("route", 6, edge="e", workspace="w", boot="b1"),
    *(entry("get", at, edge="e", workspace="w", generation=2) for at in (7, 10)),
]
FINAL = {"workspaces": ["w"], "snapshots": {"s": ["a"]}, "generations": {"w": 2}, "lines": {"w": ["a", "b"]},
         "usage": [second(400_000), second(600_000)]}


@pytest.mark.parametrize("more, final, kinds", [
    ([], {}, []),
    ([], {"workspaces": []}, ["lost workspace"]),
    ([entry("delete", 11, workspace="w")], {}, ["deleted workspace is back"]),
    ([], {"snapshots": {"s": []}}, ["lost snapshot"]),
    ([entry("use", 11, token="t", edge="e", is_final=False)], {}, ["lost revocation"]),
    ([], {"lines": {"w": ["b"]}}, ["lost write"]),
    ([], {"lines": {"w": ["a", "unsaved"]}}, ["stale disk"]),
    ([entry("route", 11, edge="e", workspace="w", boot="b1")], {}, ["stale route"]),
    ([], {"usage": [second(400_001), second(600_000)]}, ["billed twice"]),
])
def test_each_violation_is_found(more, final, kinds):
    violations = check([*HISTORY, *more, entry("final", 20, **{**FINAL, **final})])
    assert [violation.split(":")[0] for violation in violations] == kinds
