"""The Python SDK when connections break, calls are cancelled and clients die."""

import asyncio
import hashlib
import io
import os
import random
import signal
import subprocess
import sys
import time

import bothy
import bothy.aio
import pytest
from bothy import errors
from bothy.v1 import file_pb2, process_pb2, types_pb2
from harness import SDK_SITE, eventually, free_port, run, unique
from mock_api import MockApi
from sdk_tools import box, flaky, here, make_client, proxy, sdk  # These are fixtures.

NOISE = random.Random(2).randbytes(12_000_000)
COUNTED = b"".join(b"%d\n" % n for n in range(1, 1_500_001))


@pytest.fixture
def far(flaky, box):
    """The module's workspace, through the proxy."""
    return flaky.workspace(box.id)


def test_output_is_exact_across_breaks_and_the_command_runs_once(far, proxy, here):
    proxy.cut_every(down=4_000_000)
    with far.exec("echo >> runs; seq 1500000; seq 1500000 >&2; exit 5", cwd=here) as command:
        result = command.wait()
    assert (result.exit_code, result.stdout_data == COUNTED, result.stderr_data == COUNTED) == (5, True, True)
    assert command.reconnects >= 3 and far.files.read_text(f"{here}/runs") == "\n"


def test_input_is_exact_across_breaks_even_from_a_source_that_cannot_go_back(far, proxy):
    proxy.cut_every(up=7_000_000)
    with far.exec(["sha256sum"], stdin=iter([NOISE] * 3)) as command:
        assert command.wait().stdout.split()[0] == hashlib.sha256(NOISE * 3).hexdigest()
    assert command.reconnects >= 3


def test_a_command_is_taken_up_again_while_its_user_is_not_reading(far, proxy):
    with far.exec(["cat"], stdin=bothy.PIPE) as command:
        command.write(b"before ")
        proxy.cut()
        command.write(b"during ")
        eventually(lambda: command.reconnects, "the command to be taken up")
        command.write(b"after")
        command.close_stdin()
        assert command.wait().stdout == "before during after"


def test_a_stream_that_stays_broken_is_an_error_and_no_exit(make_client, cluster, proxy, box):
    client = make_client(**cluster.settings(url=proxy.url, retry_for=0.3))
    with client, client.workspace(box.id).exec("echo up; sleep 100", resume_window=0.5) as command:
        command.read()
        proxy.refusing = True
        with pytest.raises(errors.ConnectionLost):
            list(command)
        assert command.exited is None
    assert box.process(command.process_id).wait(20).interruption.reason == "CANCELED"


def test_a_one_shot_sandbox_is_not_run_again_after_a_break(flaky, proxy):
    with flaky.exec("echo up; sleep 100") as command:
        command.read()
        proxy.cut()
        with pytest.raises(errors.ConnectionLost):
            command.wait()


def test_kept_output_and_files_are_read_on_by_offset(far, box, proxy, here):
    process = box.spawn("seq 1500000 | tee counted", cwd=here)
    proxy.cut_every(down=4_000_000)
    assert far.process(process.id).result().stdout_data == COUNTED
    assert far.files.read_bytes(f"{here}/counted", offset_bytes=3, length_bytes=9_000_000) == COUNTED[3:9_000_003]
    assert proxy.cuts >= 4


def test_a_file_that_changed_during_a_break_is_not_spliced(far, box, proxy, here):
    box.files.write_bytes(f"{here}/f", NOISE)
    with far.files.open(f"{here}/f", "rb") as file:
        box.files.write_bytes(f"{here}/f", NOISE[::-1])
        proxy.cut()
        eventually(lambda: proxy.cuts, "the cut")
        for _ in range(2):
            with pytest.raises(errors.Aborted, match="changed"):
                file.read()


def test_transfers_start_over_where_they_can(far, proxy, here, tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/noise").write_bytes(NOISE)
    source = io.BytesIO(NOISE)
    source.seek(5)
    for way, transfer in [("up", lambda: far.files.write_bytes(f"{here}/file", source)),
                          ("up", lambda: far.files.upload(tmp_path / "tree", f"{here}/new")),
                          ("down", lambda: far.files.download(here, tmp_path / "back"))]:
        before = proxy.cuts
        proxy.cut()
        eventually(lambda: proxy.cuts > before, "a fresh count")
        proxy.cut_every(times=1, **{way: 3_000_000})
        transfer()
        assert proxy.cuts == before + 2
    back = {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.glob("back/**/*") if path.is_file()}
    assert back == {"back/file": NOISE[5:], "back/new/noise": NOISE}


def test_a_transfer_that_cannot_start_over_fails_and_leaves_nothing(far, box, proxy, here):
    proxy.cut_every(times=1, up=3_000_000)
    with pytest.raises(errors.ConnectionLost):
        far.files.write_bytes(f"{here}/file", iter([NOISE]))
    eventually(lambda: box.files.listdir(here) == [], "the part to go")


def test_a_change_whose_answer_was_lost_is_made_once(flaky, far, sdk, box, proxy, here):
    name = unique("key")

    def keys():
        return [token.id for token in sdk.tokens.list() if token.name == name]
    proxy.lose_answer(keys)
    assert [flaky.tokens.create(name).token.id] == keys()

    for number, call in enumerate([far.run, lambda command: far.run(command, unary=True),
                                   lambda command: far.spawn(command).result()]):
        file = f"{here}/{number}"
        proxy.lose_answer(lambda: box.files.exists(file))
        assert call(f"echo once | tee -a {file}").stdout == box.files.read_text(file) == "once\n"
    assert proxy.cuts == 4


def test_an_append_whose_answer_was_lost_is_not_made_twice(far, box, proxy, here):
    file = f"{here}/log"
    proxy.lose_answer(lambda: box.files.exists(file) and box.files.stat(file).size_bytes)
    with pytest.raises(errors.ConnectionLost, match="not repeated"):
        far.files.write_text(file, "once", append=True)
    assert box.files.read_text(file) == "once"


def test_commands_ride_out_a_killed_edge_and_nodelet(own_cluster, own_client):
    workspace = own_client.workspaces.create()
    with workspace.exec(["cat"], stdin=bothy.PIPE) as command:
        for program in "edge", "nodelet":
            command.write(program)
            own_cluster.restart(program)
            assert workspace.run(f"echo {program} >> runs; cat runs").stdout.count(program) == 1
        command.close_stdin()
        assert command.wait().stdout == "edgenodelet"


def test_no_event_is_lost_or_repeated_across_a_break(flaky, box, proxy):
    with flaky.events.watch(workspace=box.id) as events:
        cursors = []
        for port in range(1, 4):
            proxy.cut()
            box.routes.create(port)
            assert next(events).port == port
            cursors.append(events.cursor)
    assert [event.port for event in flaky.events.watch(workspace=box.id, cursor=cursors[0], until_now=True)] == [2, 3]


def test_a_watch_says_that_a_break_may_have_lost_events(far, box, proxy, here):
    with far.files.watch(here) as watch:
        proxy.cut()
        assert watch.read(20).type == "overflowed"
        box.files.makedirs(f"{here}/new")
        assert watch.read(20).path == f"{here}/new"


def test_a_wrong_address_or_authority_fails_soon_and_says_so(make_client, cluster, tmp_path):
    port = free_port()
    with make_client(**cluster.settings(url=f"https://localhost:{port}", retry_for=3600)) as client:
        with pytest.raises(errors.ConnectionLost, match=f"localhost:{port}"):
            client.tokens.identify()
    with MockApi(tmp_path) as stranger, make_client(**cluster.settings(ca_file=stranger.ca)) as client:
        with pytest.raises(errors.UntrustedCertificate, match="BOTHY_CA"):
            client.tokens.identify()


def test_closing_a_client_ends_its_calls_with_an_error(make_client, cluster, box):
    client = make_client(**cluster.settings())
    command = client.workspace(box.id).exec(["sleep", "100"], resume_window=0)
    client.close()
    for call in command.wait, client.tokens.identify:
        with pytest.raises(errors.Canceled):
            call()


def test_more_calls_at_once_than_one_connection_takes(sdk, box):
    process = box.spawn("echo up; exec sleep 100")
    readers = [box.process(process.id).output(follow=True) for _ in range(140)]
    assert {next(reader).text for reader in readers} == {"up\n"}
    process.signal()
    assert {(len(list(reader)), reader.exited.exit_code) for reader in readers} == {(0, 128 + signal.SIGTERM)}


@pytest.fixture
def mock(tmp_path, make_client):
    """A server that sends what no cluster would, and a workspace on it."""
    with MockApi(tmp_path) as api, make_client(url=api.url, token="t", ca_file=api.ca, retry_for=0) as client:
        api.workspace = client.workspace("w")
        yield api


def test_a_stream_that_ends_well_without_an_exit_is_no_exit(mock):
    mock.on("ProcessService/Exec", [process_pb2.ProcessServiceExecResponse(started=types_pb2.Started(pid=2))])
    mock.on("ProcessService/Read", [])
    for call in lambda: mock.workspace.run("true"), mock.workspace.process("p").result:
        with pytest.raises(errors.ConnectionLost, match="before the command had"):
            call()


def link(path, target, kind=types_pb2.FILE_TYPE_SYMLINK):
    return {"path": path, "type": kind, "link_target": target}


@pytest.mark.parametrize("files", [
    [{"path": "top/../outside/f"}], [{"path": "/top/f"}], [{"path": "other"}],
    [link("top/l", "../outside"), {"path": "top/l/f"}],
    [link("top/l", "../outside"), {"path": "top/l", "type": types_pb2.FILE_TYPE_DIRECTORY}, {"path": "top/l/f"}],
    [link("top/l", "../outside"), link("top/h", "top/l/kept", types_pb2.FILE_TYPE_HARD_LINK)],
    [link("top/h", "../outside/kept", types_pb2.FILE_TYPE_HARD_LINK)],
    [{"path": "top/half", "content": b"x", "more": True}],
])
def test_a_download_stays_in_its_destination_and_leaves_no_part(mock, tmp_path, files):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/kept").touch()
    sent = [{"path": "top", "type": types_pb2.FILE_TYPE_DIRECTORY}, {"path": "top/setuid", "mode": 0o6755}, *files]
    mock.on("FileService/Download", [file_pb2.FileServiceDownloadResponse(files=sent)])
    with pytest.raises((errors.Malformed, errors.DataLoss, NotADirectoryError)):
        mock.workspace.files.download("top", tmp_path / "got")
    assert os.listdir(tmp_path / "outside") == ["kept"] and (tmp_path / "outside/kept").stat().st_nlink == 1
    assert set(os.listdir(tmp_path / "got")) <= {"setuid", "l"}
    assert (tmp_path / "got/setuid").stat().st_mode & 0o7777 == 0o755


def test_cancelling_a_task_cancels_its_command_and_deletes_its_sandbox(cluster, ws):
    async def main():
        async with bothy.aio.Client(**cluster.settings()) as client:
            async def work():
                async with client.sandbox() as scoped:
                    made.set_result(scoped)
                    await client.workspace(ws.id).run(["sleep", "100"])

            made = asyncio.get_running_loop().create_future()
            task = asyncio.create_task(work())
            await asyncio.to_thread(eventually, lambda: list(ws.processes.list()), "the command")
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            with pytest.raises(errors.WorkspaceNotFound):
                await made.result().info()
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())
    [process] = ws.processes.list(all=True)
    assert ws.process(process.id).wait(20).interruption.reason == "CANCELED"


def script(cluster, text):
    # A shell's background job inherits SIGINT as ignored, and then Python sets no handler.
    prelude = "import bothy, signal, sys, time\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    return {"args": [sys.executable, "-c", f"{prelude}client = bothy.Client()\n{text}"], "text": True,
            "env": {**cluster.env, "PYTHONPATH": str(SDK_SITE)}, "stdout": subprocess.PIPE}


def test_ctrl_c_cancels_the_command(cluster, ws):
    with subprocess.Popen(**script(cluster, f"client.workspace('{ws.id}').run('sleep 100')"),
                          stderr=subprocess.DEVNULL) as program:
        [process] = eventually(lambda: list(ws.processes.list()), "the command")
        program.send_signal(signal.SIGINT)
    assert ws.process(process.id).wait(20).interruption.reason == "CANCELED"


def test_a_sandbox_lasts_as_long_as_its_client_and_no_longer(cluster, client):
    text = "with client.sandbox(expire_after=2) as box: print(box.id, flush=True); time.sleep(100)"
    with subprocess.Popen(**script(cluster, text)) as program:
        try:
            scoped = client.workspace(program.stdout.readline().strip())
            made = scoped.info().create_time.timestamp()
            eventually(lambda: scoped.info().state == "running" and time.time() > made + 3, "it to outlast its expiry")
        finally:
            program.kill()
    eventually(lambda: scoped.id not in [each.id for each in client.workspaces.list()], "it to expire")


TRANSFER = """
async def main():
    async with bothy.aio.Client() as client:
        box = client.workspace(sys.argv[1])
        await box.files.upload("big")
        await box.files.download("big", "back")
        async with box.files.open("big", "rb") as file, box.exec(["cat"], stdin=file) as command:
            time.sleep(0.3)  # A slow reader must hold the sender up.
            async for chunk in command:
                sizes.append(len(chunk.data))
"""


@pytest.mark.parametrize("flavour", ["sync", "aio"])
def test_memory_does_not_grow_with_size(cluster, ws, tmp_path, flavour):
    size = 96 << 20
    with open(tmp_path / "big", "wb") as big:
        big.truncate(size)
    body = TRANSFER + "asyncio.run(main())"
    if flavour == "sync":
        body = TRANSFER.replace("async ", "").replace("await ", "").replace(".aio", "") + "main()"
    peak = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    text = f"import asyncio, bothy.aio, sys, time\nsizes, low = [], {peak}\n{body}\nprint(sum(sizes), {peak} - low)"
    total, growth_kib = map(int, run(sys.executable, "-c", text, ws.id, cwd=tmp_path, timeout=120,
                                     env={**cluster.env, "PYTHONPATH": str(SDK_SITE)}).stdout.split())
    assert total == (tmp_path / "back").stat().st_size == size and growth_kib < 64 << 10
    (tmp_path / "back").unlink()
