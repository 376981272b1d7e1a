"""The Python SDK against a real cluster. Each test runs with the blocking client, and with that for asyncio."""

import csv
import errno
import hashlib
import io
import os
import random
import signal
import stat
import tarfile
import time
from datetime import datetime, timedelta, timezone

import bothy
import pytest
from bothy import errors
from harness import eventually, unique
from sdk_tools import box, here, make_client, sdk  # These are fixtures.

NOISE = random.Random(1).randbytes(3_000_000)


@pytest.fixture(params=["workspace", "one-shot"])
def runner(request, box, sdk):
    return box if request.param == "workspace" else sdk


def running(workspace, word):
    return workspace.run(["pgrep", "-f", word]).exit_code == 0


def test_a_result_has_exact_bytes_and_text_and_the_exit(box):
    result = box.run(r"printf 'é\377'; echo oops >&2; exit 3")
    assert (result.exit_code, result.stdout_data, result.stdout) == (3, b"\xc3\xa9\xff", "é\ufffd")
    assert (result.stderr, result.interruption) == ("oops\n", None)
    with pytest.raises(errors.CommandFailed, match="status 3: oops") as failure:
        box.run("echo oops >&2; exit 3", check=True)
    assert failure.value.result.exit_code == 3
    with pytest.raises(errors.CommandNotFound, match="no-such-program"):
        box.run(["no-such-program"])


@pytest.mark.parametrize("unary", [False, True])
def test_every_option_of_a_command_arrives(runner, unary):
    run = runner.run
    script = 'printf "%s|" "$1" "$V" "$PWD" "$(id -un)" "$(cat)"'
    result = run(["sh", "-c", script, "", b"a \xff"], env={"V": "\uef80\udcfe"}, cwd="/tmp", user="root", stdin="é",
                 unary=unary)
    assert result.stdout_data == b"a \xff|\xee\xbe\x80\xfe|/tmp|root|\xc3\xa9|"
    assert run("stty size", terminal=bothy.Terminal(columns=99, rows=7), unary=unary).stdout == "7 99\r\n"
    late = run("sleep 30", timeout=timedelta(milliseconds=50), grace_period=0.05, unary=unary)
    assert (late.exit_code, late.interruption.reason, late.interruption.limit_ms) == (124, "DEADLINE_EXCEEDED", 50)


def test_output_past_the_cap_is_counted(box):
    assert box.run(["cat"], stdin=io.BytesIO(NOISE)).stdout_data == NOISE
    capped = box.run(["cat"], stdin=NOISE, max_output_bytes=1000)
    assert (capped.stdout_data, capped.stdout_dropped_bytes) == (NOISE[:1000], len(NOISE) - 1000)
    assert box.run(["cat"], stdin=NOISE, unary=True).stdout_dropped_bytes == len(NOISE) - (1 << 20)


def test_input_that_the_command_never_reads_is_no_error(runner):
    with runner.exec("head -c 1500000", stdin=iter(lambda: b"y" * 65536, None)) as command:
        time.sleep(0.3)  # So that a write fails while output is still unread.
        assert (command.wait().stdout, command.reconnects) == ("y" * 1_500_000, 0)


def test_input_whose_source_fails_is_not_taken_for_whole(box, here):
    def source():
        yield b"half"
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        box.run("cat && touch finished", stdin=source(), cwd=here)
    eventually(lambda: not running(box, "touch finished"), "the command to be cancelled")
    with pytest.raises(ZeroDivisionError):
        box.files.write_bytes(f"{here}/half", source())
    assert box.files.listdir(here) == []


def test_a_character_may_lie_across_chunks(runner):
    with runner.exec(["cat"], stdin=bothy.PIPE) as command:
        texts = []
        for byte in "€".encode() + b"\xe2":
            command.write(bytes([byte]))
            texts.append(command.read().text)
        with pytest.raises(TimeoutError):
            command.read(timeout=0.01)
        command.close_stdin()
        assert texts + [chunk.text for chunk in command] == ["", "", "€", "", "\ufffd"]
        assert command.exited == bothy.Exited(exit_code=0)
        with pytest.raises(errors.ProcessEnded):
            command.write(b"late")


def test_a_terminal_is_typed_at_resized_and_signalled(runner):
    script = "stty -echo; trap 'stty size' WINCH; echo ready; read x; echo got $x; while :; do sleep 0.02; done"
    with runner.exec(script, terminal=bothy.Terminal()) as command:
        lines = command.lines()
        assert next(lines) == "ready"
        command.write("word\n")
        assert next(lines) == "got word"
        command.resize(100, 30)
        assert next(lines) == "30 100"
        command.signal(signal.SIGUSR1)
        assert command.wait().exit_code == 128 + signal.SIGUSR1


def test_leaving_the_scope_cancels_the_command_and_its_children(box):
    with box.exec("sleep 7001 & yes") as command:
        command.read()
    assert box.process(command.process_id).wait(10).interruption.reason == "CANCELED"
    eventually(lambda: not running(box, "sleep 7001"), "the child to end")
    with pytest.raises(errors.Canceled):
        command.wait()


def test_a_detached_command_is_waited_for_written_to_and_read(box):
    server = box.spawn("echo starting; read x; exec python3 -u -m http.server $x --bind 127.0.0.1", open_stdin=True)
    assert server.wait_for_line("^start") == "starting"
    with pytest.raises(errors.DeadlineExceeded):
        server.wait(timeout=0)
    server.write("8123\n", close_stdin=True)
    server.wait_for_port(8123)
    box.wait_for_port(8123)
    assert (server.info().kind, server.info().pid) == ("detached", server.pid)
    so_far = server.output(stdout_offset_bytes=5)
    assert (next(so_far.lines("stdout")), so_far.exited) == ("ing", None)
    server.cancel()
    assert server.wait().interruption.reason == "CANCELED"
    assert server.result().stdout.startswith("starting\n")
    with pytest.raises(errors.ProcessNotFound):
        box.process("p0").info()


def test_attaching_and_leaving_does_not_end_a_command(box):
    cat = box.spawn(["cat"], open_stdin=True)
    cat.write(b"one ")
    with cat.attach() as command:
        command.write(b"two ")
    with cat.attach(stdout_offset_bytes=4) as command:
        command.write(b"three")
        command.close_stdin()
        assert command.wait().stdout == "two three"


def test_output_that_is_no_longer_kept_is_flagged(sdk):
    with sdk.sandbox(resources=bothy.Resources(output_bytes=1 << 20)) as small:
        process = small.spawn("head -c 5000000 /dev/zero")
        process.wait()
        result = process.result()
    assert result.stdout_dropped_bytes > 0 and result.stdout_dropped_bytes + len(result.stdout_data) == 5_000_000


def test_a_one_shot_sandbox_takes_and_returns_files(sdk, tmp_path):
    (tmp_path / "src/deep").mkdir(parents=True)
    (tmp_path / "src/deep/noise").write_bytes(NOISE)
    inputs, script = {"src": tmp_path / "src", "note": "é"}, "mkdir out; cp src/deep/noise note out; cp note copy"
    for unary in False, True:
        result = sdk.run(script, inputs=inputs, outputs=["out", "absent"], unary=unary, check=True)
        assert (result.outputs, result.missing_outputs) == ({"out/noise": NOISE, "out/note": "é".encode()}, ["absent"])
        assert result.sandbox_id
        local = tmp_path / f"got-{unary}"
        sdk.run(script, inputs=inputs, outputs={"out": local / "tree", "copy": local / "file"}, unary=unary)
        assert ((local / "tree/noise").read_bytes(), (local / "file").read_text()) == (NOISE, "é")
    with pytest.raises(FileNotFoundError):
        sdk.run("true", inputs={"x": tmp_path / "absent"})


def test_a_sandbox_goes_with_its_scope_whatever_happens(sdk):
    with pytest.raises(KeyError), sdk.sandbox(env={"A": "b"}) as scoped:
        scoped.files.write_text("f", "kept ")
        assert scoped.run("cat f; echo $A").stdout == "kept b\n"
        raise KeyError
    with pytest.raises(errors.WorkspaceNotFound):
        scoped.info()


def test_files_behave_like_pythons_own(box, here):
    files, odd = box.files, os.fsdecode(b"\xff \xee\xbe\x80\n")
    info = files.write_text(f"{here}/a/{odd}", "é\r\n", mode=0o600)
    assert (info.name, info.st_size, info.st_mode, info.owner) == (odd, 4, stat.S_IFREG | 0o600, "user")
    assert abs(info.st_mtime - time.time()) < 600
    assert files.listdir(f"{here}/a") == [odd]
    assert files.read_text(os.fsencode(f"{here}/a/{odd}")) == "é\r\n"
    box.run(["ln", "-s", "a", "link"], cwd=here, check=True)
    assert files.stat(f"{here}/link").is_dir() and files.lstat(f"{here}/link").link_target == "a"
    assert list(files.walk(here)) == [(here, ["a"], ["link"]), (f"{here}/a", [], [odd])]
    assert [entry.name for entry in files.scandir(here, page_size=1)] == ["a", "link"]
    files.move(f"{here}/a/{odd}", f"{here}/b")
    assert [files.read_bytes(f"{here}/b", offset_bytes=1, length_bytes=n) for n in (0, 2, None)] == [
        b"", b"\xa9\r", b"\xa9\r\n"]
    assert [files.exists(f"{here}/{name}") for name in ("b", "c", "b/c")] == [True, False, False]
    files.remove(here, recursive=True)
    files.remove(here, missing_ok=True)


def test_failures_of_files_are_pythons_own(box, here):
    files, file = box.files, f"{here}/file"
    files.write_text(file, "")
    for kind, number, path, call in [
        (FileNotFoundError, errno.ENOENT, f"{here}/absent", files.open),
        (IsADirectoryError, errno.EISDIR, here, files.read_text),
        (NotADirectoryError, errno.ENOTDIR, file, files.listdir),
        (FileExistsError, errno.EEXIST, here, files.makedirs),
        (FileExistsError, errno.EEXIST, file, lambda path: files.write_bytes(path, NOISE, exclusive=True)),
        (PermissionError, errno.EACCES, "/etc/big", lambda path: files.write_bytes(path, [NOISE] * 10)),
        (OSError, errno.ENOTEMPTY, here, files.remove),
    ]:
        with pytest.raises(kind) as failure:
            call(path)
        assert isinstance(failure.value, bothy.Error)
        assert (failure.value.errno, failure.value.filename) == (number, path)
    with pytest.raises(PermissionError), files.open("/etc/big", "wb") as big:
        for _ in range(10):
            big.write(NOISE)
    assert files.read_text("/etc/shadow", user="root").startswith("root:")


def test_an_open_file_reads_and_writes_as_a_local_one(box, here):
    path, text = f"{here}/text", "".join(f"{n} €{'x' * (n % 90)}\r\n" for n in range(20_000)) + "last\r"
    with box.files.open(path, "w", encoding="utf-16") as file:
        file.writelines([text[:5], text[5:]])
        assert not box.files.exists(path)
    local = io.TextIOWrapper(io.BytesIO(text.encode("utf-16")), "utf-16")
    with box.files.open(path, encoding="utf-16") as file:
        assert [file.read(3), file.readline(2), next(file), file.readlines(), file.read()] == [
            local.read(3), local.readline(2), next(local), local.readlines(), ""]
    with pytest.raises(ValueError, match="closed"):
        file.read()
    box.files.write_bytes(path, NOISE)
    with box.files.open(path, "rb") as file:
        local = io.BytesIO(NOISE)
        for offset, whence in (5, 0), (-3, 1), (2_000_000, 0), (-10, 2), (7, 2), (1, 0):
            assert (file.seek(offset, whence), file.read(400_000), file.tell()) == (
                local.seek(offset, whence), local.read(400_000), local.tell())


def test_a_write_that_ends_in_an_exception_changes_nothing(box, here):
    path = f"{here}/rows.csv"
    with box.files.open(path, "x", newline="") as file:
        csv.writer(file).writerow(["a", "b\nc"])
    for size in 1, len(NOISE):
        with pytest.raises(KeyError), box.files.open(path, "wb") as file:
            file.write(NOISE[:size])
            raise KeyError
    with box.files.open(path, "a") as file:
        file.write("d,e\r\n")
        file.flush()
        with box.files.open(path, newline="") as again:
            assert list(csv.reader(again)) == [["a", "b\nc"], ["d", "e"]]
    assert box.files.listdir(here) == ["rows.csv"]


def test_search_and_watch(box, here):
    with box.files.watch(here, recursive=True) as watch:
        with pytest.raises(TimeoutError):
            watch.read(timeout=0.01)
        box.run("printf 'one\\nTwo\\ntwo\\n' > a.py", cwd=here)
        assert next(watch) == bothy.FileEvent(type=bothy.FileEventType.CREATED, path=f"{here}/a.py")
    with pytest.raises(FileNotFoundError):
        box.files.watch(f"{here}/absent")
    found = box.files.search("two", here, ignore_case=True, include="*.py", max_matches=1)
    assert ([(match.line_number, match.line) for match in found], found.truncated) == ([(2, b"Two")], True)


def describe_tree(top):
    def describe(path):
        found = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and hashlib.md5(path.read_bytes()).digest()
        return found.st_mode, not path.is_symlink() and found.st_mtime_ns, path.is_file() and found.st_nlink, content
    return {path.relative_to(top): describe(path) for path in [top, *top.rglob("*")]}


def test_a_tree_comes_back_as_it_went(box, here, tmp_path):
    tree = tmp_path / "tree"
    (tree / "sub/empty").mkdir(parents=True)
    (tree / "sub/noise").write_bytes(NOISE)
    (tree / os.fsdecode(b"odd\xff")).touch(0o751)
    (tree / "link").symlink_to("../nowhere")
    os.link(tree / "sub/noise", tree / "same")
    (tree / "sub").chmod(0o500)
    assert box.files.upload(tree, here) == bothy.Transfer(file_count=7, content_bytes=len(NOISE))
    box.files.upload(tree / "same", f"{here}/renamed")
    box.files.upload(f"{tree}/.", f"{here}/contents/")
    assert box.files.listdir(here) == ["contents", "renamed", "tree"]
    assert box.files.listdir(f"{here}/contents") == box.files.listdir(f"{here}/tree")
    box.files.download(f"{here}/tree", tmp_path / "back")
    box.files.download(f"{here}/tree/", tmp_path / "back")
    assert describe_tree(tmp_path / "back/tree") == describe_tree(tree)
    assert (tmp_path / "back/same").read_bytes() == NOISE


def test_tar_goes_both_ways(box, here):
    box.files.write_bytes(f"{here}/a/noise", NOISE)
    archive = b"".join(box.files.download_tar(f"{here}/a", gzip=True))
    assert tarfile.open(fileobj=io.BytesIO(archive)).extractfile("a/noise").read() == NOISE
    assert box.files.upload_tar(box.files.download_tar(f"{here}/a"), f"{here}/b").content_bytes == len(NOISE)
    with pytest.raises(errors.BadArchive):
        box.files.upload_tar(NOISE, f"{here}/c")


def test_a_workspace_through_its_life(sdk, new_workspace):
    name = new_workspace(labels={"k": "v"}, idle=bothy.IdlePolicy(sleep_after=timedelta(minutes=2))).name
    workspace = sdk.workspaces.create(name)
    assert not workspace.created and workspace.id == sdk.workspaces.get(name).id == sdk.workspace(name).info().id
    info = workspace.update(resources=bothy.Resources(memory_bytes=64 << 20), idle=bothy.IdlePolicy(stop_after=0),
                            retention=bothy.Retention(max_count=2))
    assert (info.labels, info.resources.memory_bytes, info.retention.max_count) == ({"k": "v"}, 64 << 20, 2)
    assert (info.idle.sleep_after, info.idle.stop_after) == (120, 0)
    assert abs(info.create_time - datetime.now(timezone.utc)) < timedelta(minutes=10)
    route = workspace.routes.create(8000, public=True)
    assert list(workspace.routes.list()) == [route] and route.public and workspace.id in route.url
    workspace.routes.delete(8000)
    workspace.spawn(["sleep", "100"])
    workspace.processes.signal_all(signal.SIGKILL)
    eventually(lambda: [bool(process.exited) for process in workspace.processes.list()] == [True], "it to end")
    assert workspace.sleep().state == "asleep"
    assert workspace.stop(grace_period=0.1, stay_stopped=True).state == bothy.WorkspaceState.STOPPED
    with pytest.raises(errors.WorkspaceNotRunning):
        workspace.run("true")
    assert workspace.start().state == "running"
    workspace.delete()
    workspace.delete(missing_ok=True)


def test_services(box):
    ready = bothy.Readiness(output_pattern="up")
    service = box.services.create("s", "echo up; exec sleep 100", readiness=ready, restart="on_failure", backoff=0.5)
    assert (service.state, service.spec.restart, service.spec.backoff) == ("ready", "on_failure", 0.5)
    assert box.services.start("s", restart=True).pid != service.pid
    assert box.services.stop("s").state == box.services.get("s").state == "stopped"
    assert list(box.services.logs("s").lines()) == ["up", "up"]
    box.services.delete("s")
    assert list(box.services.list()) == []
    with pytest.raises(ValueError, match="choose from always, on_failure, never"):
        box.services.create("s", "true", restart="sometimes")


def test_snapshots_and_forks(sdk):
    with sdk.sandbox() as origin, sdk.sandbox() as other:
        origin.files.write_text("f", "old\n")
        first = origin.snapshots.create("first", labels={"a": "b"}, keep=True)
        origin.files.write_text("f", "new\n")
        [change] = origin.snapshots.diff(first, paths="f", text=True)
        assert (change.path, change.type) == ("/workspace/f", "modified") and b"-old\n+new\n" in change.patch
        forks = [origin.fork(snapshot="first"), *origin.fork_many([unique("fork"), unique("fork")])]
        assert [(fork.files.read_text("f"), fork.delete())[0] for fork in forks] == ["old\n", "new\n", "new\n"]
        other.snapshots.restore(other.snapshots.import_archive(origin.snapshots.export_archive("first"), "copy"))
        assert other.files.read_text("f") == "old\n"
        assert [(each.id, each.labels, each.keep) for each in origin.snapshots.list()] == [(first.id, {"a": "b"}, True)]
        origin.snapshots.delete(first)
        with pytest.raises(errors.SnapshotNotFound):
            origin.snapshots.restore("first")


def test_volumes(sdk, box):
    volume = sdk.volumes.create(unique("volume"), size_bytes=32 << 20)
    box.volumes.attach("/data", volume=volume.name)
    box.files.write_text("/data/f", "kept")
    assert [user.path for user in sdk.volumes.get(volume.id).users] == ["/data"]
    box.volumes.detach(volume.name)
    assert sdk.run("cat /in/f", mounts=[bothy.Mount(path="/in", volume=volume.name, read_only=True)]).stdout == "kept"
    assert volume.id in [each.id for each in sdk.volumes.list()]
    sdk.volumes.delete(volume.name)


def test_a_tenant_from_onboarding_to_deletion(sdk):
    new = sdk.tenants.create(external_id=unique("customer"), quota=bothy.Quota(workspaces=3), create_key=True)
    name, theirs = new.tenant.name, sdk.with_token(new.secret)
    assert new.created and new.secret not in repr(new)
    assert [tenant.name for tenant in sdk.tenants.list(external_id=new.tenant.external_id)] == [name]
    assert sdk.tenants.update(name, quota=bothy.Quota(sandboxes=2)).quota == theirs.tenants.get().quota
    assert [node.state for node in sdk.nodes.list(page_size=1)] == ["ready", "ready"]
    with pytest.raises(errors.PermissionDenied):
        next(theirs.nodes.list())

    for project in "abc":
        sdk.for_tenant(name).projects.create(project)
    theirs.projects.delete("b")
    assert [project.name for project in theirs.projects.list(page_size=1)] == ["a", "c", "default"]
    assert {"default", name} <= {project.tenant for project in sdk.as_operator().projects.list()}

    assert theirs.principals.create("ann", "reviewer", kind=bothy.PrincipalKind.PERSON).kind == "person"
    ann = sdk.with_token(theirs.tokens.create("laptop", principal="ann", lifetime=timedelta(days=1)).secret)
    assert theirs.principals.update("ann", role="developer").principal.role == ann.tokens.identify().role == "developer"
    minted = ann.tokens.mint(methods=["SandboxService/*"], lifetime=60)
    sandbox_id = sdk.with_token(minted.secret).run("true").sandbox_id
    assert len(list(theirs.tokens.list(principal="ann"))) == 2
    assert theirs.tokens.revoke(minted.token.id).revoked_count == 1
    with pytest.raises(errors.Unauthenticated):
        sdk.with_token(minted.secret).tokens.identify()
    assert theirs.principals.delete("ann") == []
    assert [principal.name for principal in theirs.principals.list()] == ["admin"]

    def results():
        items = theirs.audit.list(method="SandboxService/Exec", start_time=new.tenant.create_time)
        return [item.result for item in items]
    eventually(lambda: results() == ["OK"], "the audit log")
    [row] = eventually(lambda: list(theirs.usage.rows(period="day")), "its usage")
    assert row["workspace_id"] == sandbox_id and b"".join(theirs.usage.export()).startswith(b"time,")

    assert sdk.tenants.suspend(name, "unpaid").tenant.state_message == "unpaid"
    with pytest.raises(errors.TenantSuspended):
        next(theirs.workspaces.list())
    assert sdk.tenants.resume(name).state == "active"
    assert [event.type for event in theirs.events.watch(from_start=True, until_now=True)][-2:] == [
        "tenant.suspended", "tenant.resumed"]
    assert sdk.tenants.delete(name) == []


def test_a_call_past_the_rate_waits_as_it_is_told(sdk, make_client, cluster):
    new = sdk.tenants.create(unique("slow"), quota=bothy.Quota(requests_per_second=10), create_key=True)
    hasty = make_client(**cluster.settings(token=new.secret, retry_for=0))
    with pytest.raises(errors.RateLimited) as refusal:
        for _ in range(1000):
            hasty.tokens.identify()
    assert 0 < refusal.value.retry_after <= 1 and refusal.value.code == "resource_exhausted"
    assert [sdk.with_token(new.secret).tokens.identify().tenant for _ in range(3)] == [new.tenant.name] * 3
    sdk.tenants.delete(new.tenant.name)


def test_a_directory_is_built_with_its_log_and_released(sdk, tmp_path):
    (tmp_path / "noise").write_bytes(NOISE)
    (tmp_path / "bothy.yaml").write_text("steps: {copy: {run: cp -v noise out, inputs: noise, outputs: out}}\n"
                                         "release: {needs: copy, run: python -m http.server 8000, port: 8000}\n")
    project, logs = unique("p"), []
    release = sdk.deploy(tmp_path, project=project, on_log=lambda *part: logs.append(part))
    try:
        assert b"".join(part for step, part in logs if step == "copy") == b"'noise' -> 'out'\n"
        assert b"".join(sdk.blobs.read(sdk.builds.get(release.build).steps[0].artifacts[0])) == NOISE
        assert [each.release for each in sdk.environments.list(project=project)] == [release.id]
        with pytest.raises(FileNotFoundError):
            sdk.builds.create(tmp_path / "absent")
    finally:
        sdk.environments.delete("preview", project=project)
        sdk.projects.delete(project)
