"""What the tests of diffs and archives share: archives made here, and a look at bothy-tree's processes."""

import io
import json
import tarfile
from pathlib import Path

from harness import run


def python(workspace, source):
    """Runs it inside, as root, and returns what it printed."""
    return workspace.run(["python3", "-c", source], user="root", check=True).stdout


def export(workspace, snapshot=None):
    return b"".join(workspace.snapshots.export_archive(snapshot))


def compress(data, *flags):
    return run("zstd", "-c", *flags, input=data, text=False).stdout


def expand(archive):
    return run("zstd", "-dc", input=archive, text=False).stdout


def manifest_of(workspace):
    with tarfile.open(fileobj=io.BytesIO(expand(export(workspace)))) as tar:
        return json.load(tar.extractfile("manifest.json"))


def entry(name, content=b"", **fields):
    """`fields` are a TarInfo's."""
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def make_tar(manifest, *entries):
    out = io.BytesIO()
    first = [entry("manifest.json", json.dumps(manifest).encode())] if manifest else []
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT, errors="surrogateescape") as tar:
        for info, content in [*first, *entries]:
            tar.addfile(info, io.BytesIO(content))
    return out.getvalue()


def children(pid):
    return [int(word) for word in run("pgrep", "--parent", pid, "--exact", "bothy-tree", check=False).stdout.split()]


def keepers(cluster, workspace):
    """The pids of the bothy-tree programs that the workspace's nodelet has started."""
    return children(cluster.pid("nodelet", workspace.info().node))


def status(pid):
    return dict(map(str.strip, line.split(":", 1)) for line in Path(f"/proc/{pid}/status").read_text().splitlines())


def peak_resident_bytes(pid):
    return int(status(pid)["VmHWM"].split()[0]) << 10
