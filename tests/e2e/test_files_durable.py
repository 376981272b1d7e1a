"""What a file call has acknowledged is on the node's disk. A copy of the pool's file, taken while it is mounted, holds
what a power cut at that moment would leave."""

import io
import tarfile

from harness import run

CHECKS = "mount -o loop \"$0\" \"$1\" && cd \"$1/disks/$2/upper\" && eval \"$3\""


def tar_of(name, content):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        info = tarfile.TarInfo(name)
        info.size = len(content)
        tar.addfile(info, io.BytesIO(content))
    return out.getvalue()


def test_each_acknowledged_change_is_on_the_disk(own_cluster, own_client, tmp_path):
    ws = own_client.workspaces.create()
    files = ws.files
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/f").write_text("uploaded")

    def rewrite_in_a_directory_made_anew():
        ws.run("rm -r /etc/apt/apt.conf.d; mkdir /etc/apt/apt.conf.d", user="root", check=True)
        files.write_text("/etc/apt/apt.conf.d/f", "anew", user="root")

    opaque = "python3 -c 'import os; print(os.getxattr(\"etc/apt/apt.conf.d\", \"trusted.overlay.opaque\"))'"
    steps = [
        (lambda: files.write_text("/var/lib/dpkg/f", "copied up", user="root"),
         "cat var/lib/dpkg/f; stat -c ' %a' var var/lib/dpkg", "copied up 755\n 755\n"),
        (lambda: files.write_text("a/b/f", "new"), "cat workspace/a/b/f; stat -c ' %u' workspace/a", "new 1000\n"),
        (lambda: files.write_text("a/b/f", "replaced", mode=0o600), "cd workspace/a/b; ls -A; cat f; stat -c ' %a' f",
         "f\nreplaced 600\n"),
        (lambda: files.write_text("/etc/issue", "appended", append=True, user="root"),
         "tail -c 8 etc/issue", "appended"),
        (rewrite_in_a_directory_made_anew, f"cat etc/apt/apt.conf.d/f; {opaque}", "anewb'y'\n"),
        (lambda: files.makedirs("c/d", mode=0o700), "stat -c %a workspace/c/d", "700\n"),
        (lambda: files.move("a/b", "c/b"), "cd workspace; ls -A a; cat c/b/f", "replaced"),
        (lambda: files.move("/etc/apt", "/opt/apt", user="root"), "stat -c %F etc/apt; cat opt/apt/apt.conf.d/f",
         "character special file\nanew"),
        (lambda: files.remove("/etc/issue.net", user="root"), "stat -c %F etc/issue.net", "character special file\n"),
        (lambda: files.remove("c", recursive=True), "ls -A workspace", "a\n"),
        (lambda: files.upload(tmp_path / "tree", "tree"), "cat workspace/tree/f", "uploaded"),
        (lambda: files.upload_tar(tar_of("f", b"unpacked"), "tree"), "cd workspace/tree; ls -A; cat f", "f\nunpacked"),
    ]
    [pool] = own_cluster.dir.glob("**/pool.img")
    for number, (change, _, _) in enumerate(steps):
        change()
        run("cp", "--sparse=always", pool, tmp_path / str(number))
    ws.run("echo unsynced >f", check=True)
    run("cp", "--sparse=always", pool, tmp_path / "unsynced")
    own_cluster.down()  # Older kernels mount no two copies of one btrfs.

    def look(copy, script):
        (tmp_path / "mounted").mkdir(exist_ok=True)
        return run("unshare", "--mount", "sh", "-c", CHECKS, tmp_path / copy, tmp_path / "mounted", ws.id, script,
                   check=False)

    for number, (_, script, expected) in enumerate(steps):
        found = look(str(number), script)
        assert (found.stdout, found.stderr) == (expected, ""), script
    # The copies are no better than a power cut: they lack what nobody synced.
    assert "No such file" in look("unsynced", "cat workspace/f").stderr
