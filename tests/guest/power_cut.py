"""One boot of a guest that loses power again and again: power_cut.py ROUND [--last].

It checks that the cluster holds all that it had acknowledged before the last cut, then keeps changing things until a
moment that the round's number seeds. What was acknowledged is noted outside the guest, where no cut reaches it.
"""

import copy
import io
import itertools
import json
import os
import random
import subprocess
import sys
import tarfile
import threading
import time
import traceback
from pathlib import Path

from harness import Cluster, eventually  # First, since it finds the SDK.
from bothy import Mount, Resources

NOTES = Path("/mnt/notes")
WORKERS = ["a", "b", "c"]
SMALL = Resources(cpu_millicores=1000, memory_bytes=64 << 20, disk_bytes=256 << 20)
# The cut comes after so many answers, and then so many seconds. However slow the machine, each round changes things.
CUT_AFTER_CALLS, CUT_AFTER_S = (15, 35), (0, 0.5)
WORKSPACES_MAX, SNAPSHOTS_MAX = 2, 2
DIRECTORY = None  # As a file's content.


def archive_of(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return out.getvalue()


def files_in(archive, top):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {path: DIRECTORY if member.isdir() else tar.extractfile(member).read().decode() for member in tar
                if (path := member.name.partition(f"{top}/")[2]) and member.name.split("/")[0] in (top, "root", ".")}


def flatten(model, path=""):
    flat = {}
    for name, value in model.items():
        key = f"{path}:{name}"
        flat.update({key: {}, **flatten(value, key)} if isinstance(value, dict) else {key: value})
    return flat


def differences(found, wanted):
    return {key: f"{found.get(key, 'missing')!s:.20}, not {wanted.get(key, 'missing')!s:.20}"
            for key in found.keys() | wanted.keys() if found.get(key, ...) != wanted.get(key, ...)}


class Worker:
    """Changes workspaces of its own, one call at a time. Its model is {workspace: {"files": ..., "snapshots": ...}}."""

    def __init__(self, client, name, round_number):
        self.client, self.name, self.notes = client, name, NOTES / name
        self.random = random.Random(f"{round_number} {name}")
        self.names = (f"{name}{round_number}-{serial}" for serial in itertools.count())
        self.model = {}

    def observe(self):
        found = {}
        for info in self.client.workspaces.list():
            if not info.name.startswith(self.name):
                continue
            ws = self.client.workspace(info.name)
            files = files_in(b"".join(ws.files.download_tar("/workspace")), "workspace")
            if info.mounts:
                files.update({f"/data/{name}": text for name, text in
                              files_in(b"".join(ws.files.download_tar("/data")), "data").items()})
            snapshots = {snapshot.name: files_in(subprocess.check_output(
                ["zstd", "-dc"], input=b"".join(ws.snapshots.export_archive(snapshot.name))), "workspace")
                for snapshot in ws.snapshots.list()}
            found[info.name] = {"files": files, "snapshots": snapshots, "volume": bool(info.mounts)}
        return found

    def check(self):
        """The one call that was under way has happened or not, but for what docs/files.md lets it leave half done."""
        if not self.notes.exists():
            return
        note, self.model = json.loads(self.notes.read_text()), self.observe()
        found, before, after = flatten(self.model), flatten(note["before"]), flatten(note["after"])
        if note["call"] in ("write", "overwrite", "upload"):
            found = {key: value for key, value in found.items() if key in before or ".bothy-" not in key}
        if note["call"] == "upload":
            found = {key: value for key, value in found.items() if key in before or key not in after}
        assert found in (before, after), (f"during {note['call']}: unlike before in {differences(found, before)}, "
                                          f"and unlike after in {differences(found, after)}")

    def note(self, call, after):
        self.notes.with_suffix(".new").write_text(json.dumps({"call": call, "before": self.model, "after": after}))
        self.notes.with_suffix(".new").rename(self.notes)

    def create(self, name, with_volume):
        if with_volume:
            self.client.volumes.create(name, size_bytes=64 << 20)
        self.client.workspaces.create(name, resources=SMALL, mounts=[Mount(path="/data", volume=name)] * with_volume)

    def plan(self, model):
        """Changes the model, and returns a call's name with the call that does the same."""
        new, choose = next(self.names), self.random.choice
        if not model or len(model) < WORKSPACES_MAX and self.random.random() < 0.15:
            volume = self.random.random() < 0.5
            model[new] = {"files": {}, "snapshots": {}, "volume": volume}
            return "create", lambda: self.create(new, volume)
        name = choose(sorted(model))
        ws, files, snapshots = self.client.workspace(name), model[name]["files"], model[name]["snapshots"]
        on_disk = {path: text for path, text in files.items() if not path.startswith("/")}
        plain = sorted(path for path, text in files.items() if text is not DIRECTORY)
        # Past 2 KiB btrfs keeps a file's bytes apart from its name.
        text = new * self.random.choice([1, 700])
        call = choose(["write"] * 3 + ["mkdir", "upload", "delete"] + ["overwrite", "move", "remove"] * bool(plain)
                      + ["snapshot"] * 2 * (len(snapshots) < SNAPSHOTS_MAX) + ["restore", "forget"] * bool(snapshots)
                      + ["fork"] * (len(model) < WORKSPACES_MAX))
        if call in ("write", "overwrite"):
            path = choose(plain) if call == "overwrite" else choose(["", "/data/" * model[name]["volume"]]) + new
            files[path] = text
            return call, lambda: ws.files.write_text(path, text)
        if call == "mkdir":
            files[new] = DIRECTORY
            return call, lambda: ws.files.makedirs(new)
        if call == "upload":
            tree = {f"{new}/{number}": text for number in range(3)}
            files.update({new: DIRECTORY, **tree})
            return call, lambda: ws.files.upload_tar(archive_of(tree), "/workspace")
        if call in ("move", "remove"):
            path = choose(plain)
            moved, destination = files.pop(path), "/data/" * path.startswith("/") + new
            files.update({destination: moved} if call == "move" else {})
            return call, lambda: ws.files.move(path, destination) if call == "move" else ws.files.remove(path)
        if call == "snapshot":
            snapshots[new] = on_disk
            return call, lambda: ws.snapshots.create(new)
        if call == "fork":
            model[new] = {"files": on_disk, "snapshots": {}, "volume": False}
            return call, lambda: ws.fork(new)
        if call == "delete":
            del model[name]
            return call, ws.delete
        old = choose(sorted(snapshots))
        if call == "forget":
            del snapshots[old]
            return call, lambda: ws.snapshots.delete(old)
        model[name]["files"] = {**{path: files[path] for path in files.keys() - on_disk.keys()}, **snapshots[old]}
        return call, lambda: ws.snapshots.restore(old)

    def work(self, acknowledged):
        try:
            while True:
                after = copy.deepcopy(self.model)
                call, make = self.plan(after)
                self.note(call, after)
                make()
                self.model = after
                self.note("nothing", after)
                with open(NOTES / "acknowledged", "a") as calls:
                    print(call, file=calls)
                acknowledged.release()
        except BaseException:
            traceback.print_exc()
            os._exit(1)


def main(round_number, last):
    NOTES.mkdir(exist_ok=True)
    cluster = Cluster("/var/tmp/cut").up()
    client = cluster.client(retry_for=0)
    eventually(lambda: all(info.state == "running" for info in client.workspaces.list()), "every workspace to run")
    workers = [Worker(client, name, round_number) for name in WORKERS]
    for worker in workers:
        worker.check()
    if last:
        return
    Path("/mnt/status").write_text("0")
    acknowledged, moment = threading.Semaphore(0), random.Random(round_number)
    for worker in workers:
        threading.Thread(target=worker.work, args=[acknowledged], daemon=True).start()
    for _ in range(moment.randint(*CUT_AFTER_CALLS)):
        acknowledged.acquire()
    time.sleep(moment.uniform(*CUT_AFTER_S))
    Path("/proc/sysrq-trigger").write_text("b")  # At once, with no sync.


if __name__ == "__main__":
    main(int(sys.argv[1]), "--last" in sys.argv)
