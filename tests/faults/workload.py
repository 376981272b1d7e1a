"""Clients that keep a fleet busy through every edge, and write down what they were told. checker.py has the form."""

import base64
import contextlib
import http.client
import itertools
import random
import threading
import time

from fleet import SMALL, serve
from harness import ApiError, eventually

import bothy

CALL_S = 4
FAILURES = (ApiError, OSError, http.client.HTTPException, ValueError)
LIMITS = {"cpuMillicores": SMALL["cpu_millicores"], "memoryBytes": SMALL["memory_bytes"],
          "diskBytes": SMALL["disk_bytes"]}
SNAPSHOTS_KEPT = 12


class Workload:
    def __init__(self, fleet, seed):
        self.fleet, self.history, self.stopping, self.numbers = fleet, [], threading.Event(), itertools.count()
        self.failure_count, self.crashes, self.urls, self.secrets = 0, [], {}, {}
        client = fleet.client()
        for name in ("w1", "w2", "w3"):
            self.urls[name] = serve(client.workspaces.create(name, resources=bothy.Resources(**SMALL),
                                                             scheduling=bothy.Scheduling(spread="all")))
            client.workspace(name).snapshots.create("empty")
        steps = [(step, name, pause) for name in self.urls for step, pause in ((self.write, 0.5), (self.visit, 0.2))]
        steps += [(self.churn, None, 1.5), (self.revoke, None, 1)]
        self.threads = [threading.Thread(target=self.repeat, args=(*step, random.Random(f"{seed}/{index}")))
                        for index, step in enumerate(steps)]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        for thread in self.threads:
            thread.join()
        assert not self.crashes, self.crashes

    def note(self, kind, start, **fields):
        self.history.append({"kind": kind, "start": start, "end": time.monotonic(), **fields})

    def noted(self, kind, **fields):
        return [entry for entry in self.history if entry["kind"] == kind and fields.items() <= entry.items()]

    def repeat(self, step, workspace, pause, choices):
        while not self.stopping.wait(pause):
            try:
                step(choices.choice(self.fleet.controls), workspace, choices)
            except FAILURES:
                self.failure_count += 1
            except Exception as crash:
                self.crashes.append(repr(crash))
                raise

    def write(self, edge, workspace, choices):
        """Its node answers Start and Save, and an edge never goes back. So a call between two of those that show one
        generation was served by that generation."""
        def ask(method, **fields):
            return edge.api(method, {"workspace": workspace, **fields}, timeout=CALL_S)

        def generation_from(method):
            return ask(f"WorkspaceService/{method}")["workspace"]["generation"]

        start, line = time.monotonic(), f"line-{next(self.numbers)}"
        generation = generation_from("Start")
        ran = ask("ProcessService/Run", shell=f"cat /dev/shm/www/boot && echo {line} >>log && cat log")
        if ran["exitCode"] != 0 or generation_from("Start") != generation:
            return
        boot, *lines = base64.b64decode(ran["stdout"]).decode().split()
        self.note("write", start, workspace=workspace, generation=generation, line=line, lines=lines, boot=boot)
        if choices.random() < 0.85:
            if generation_from("Save") == generation:
                self.note("save", start, workspace=workspace, generation=generation, line=line)
            return
        snapshot = ask("SnapshotService/Create")["snapshot"]["id"]
        if generation_from("Start") == generation:
            self.note("snapshot", start, workspace=workspace, snapshot=snapshot, line=line)
        dropped = {entry["snapshot"] for entry in self.noted("unsnapshot?")}
        kept = [entry["snapshot"] for entry in self.noted("snapshot", workspace=workspace)
                if entry["snapshot"] not in dropped]
        if len(kept) > SNAPSHOTS_KEPT:
            self.note("unsnapshot?", start, snapshot=(doomed := choices.choice(kept)))
            ask("SnapshotService/Delete", snapshot=doomed)

    def visit(self, edge, workspace, choices):
        start = time.monotonic()
        if choices.random() < 0.4:
            got = edge.api("WorkspaceService/Get", {"workspace": workspace}, timeout=CALL_S)["workspace"]
            return self.note("get", start, edge=edge.name, workspace=workspace, generation=got["generation"],
                             node=got["node"])
        status, boot = edge.fetch(f"{self.urls[workspace]}/boot", timeout=CALL_S)
        if status != 200:
            raise ValueError(status)
        self.note("route", start, edge=edge.name, workspace=workspace, boot=boot.strip())

    def churn(self, edge, _, choices):
        start, name = time.monotonic(), f"c{next(self.numbers)}"
        dropped = {entry["workspace"] for entry in self.noted("delete?")}
        alive = [entry["workspace"] for entry in self.noted("create") if entry["workspace"] not in dropped]
        if len(alive) > 10:
            self.note("delete?", start, workspace=(name := choices.choice(alive)))
            edge.api("WorkspaceService/Delete", {"workspace": name}, timeout=CALL_S)
            return self.note("delete", start, workspace=name)
        edge.api("WorkspaceService/Create", {"name": name, "resources": LIMITS}, timeout=CALL_S)
        self.note("create", start, workspace=name)

    def revoke(self, edge, _, choices):
        made = edge.api("TokenService/Create", timeout=CALL_S)
        start, token = time.monotonic(), made["token"]["id"]
        self.secrets[token] = made["secret"]
        answer = edge.api("TokenService/Revoke", {"token": token}, timeout=CALL_S)
        self.note("revoke", start, token=token, unconfirmed=answer["unconfirmedEdges"])
        self.use(choices.choice(self.fleet.controls), token, is_final=False)

    def use(self, edge, token, is_final):
        """With a call that the edge alone admits."""
        start = time.monotonic()
        try:
            edge.api("SnapshotService/List", {"workspace": "w1"}, self.secrets[token], timeout=CALL_S * 5)
        except ApiError as error:
            if error.status == 401:
                return
            if not is_final:
                raise
        self.note("use", start, token=token, edge=edge.name, is_final=is_final)

    def read_snapshot(self, workspace, snapshot):
        with contextlib.suppress(bothy.errors.SnapshotNotFound):
            return self.patiently(lambda: "\n".join(change.patch.decode() for change in workspace.snapshots.diff(
                "empty", snapshot, paths="/workspace/log", text=True))).replace("+", " ").split()

    @staticmethod
    def patiently(act):
        def attempt():
            with contextlib.suppress(bothy.errors.Unavailable, bothy.errors.WorkspaceNotRunning):
                return [act()]
        return eventually(attempt, "the healed cluster to answer", 120)[0]

    def read_final_state(self):
        """Once every fault has been healed."""
        start, client = time.monotonic(), self.fleet.client()
        eventually(lambda: all(each.state == "running" for each in client.workspaces.list()), "all to run", 180)
        for entry in self.noted("revoke"):
            for edge in self.fleet.controls:
                self.use(edge, entry["token"], is_final=True)
        final = {"workspaces": [each.name for each in client.workspaces.list()], "lines": {}, "generations": {}}
        for name in self.urls:
            final["lines"][name] = self.patiently(lambda: client.workspace(name).run("cat log")).stdout.split()
            final["generations"][name] = client.workspace(name).info().generation
        dropped = {entry["snapshot"] for entry in self.noted("unsnapshot?")}
        final["snapshots"] = {entry["snapshot"]: self.read_snapshot(client.workspace(entry["workspace"]),
                                                                    entry["snapshot"])
                              for entry in self.noted("snapshot") if entry["snapshot"] not in dropped}
        eventually(lambda: any(machine.metric("billing", "bothy_billing_silent_nodes") == 0
                               for machine in self.fleet.controls), "the nodes to deliver their usage", 120)
        final["usage"] = self.patiently(lambda: [
            {key: str(row[key]) if key == "time" else row[key] for key in ("workspace_id", "state", "time",
                                                                           "duration_us")}
            for row in client.usage.rows(period="second")])
        self.note("final", start, **final)
