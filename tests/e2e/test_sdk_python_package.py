"""The Python SDK as a package: what it covers, its manual and examples, its settings, and its parts that do no I/O."""

import inspect
import json
import pickle
import random
import re
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import bothy
import bothy.aio
import pytest
from bothy import _input, _methods, _output, _retry, _settings, _wire, errors
from bothy.v1 import file_pb2, process_pb2, workspace_pb2
from harness import ROOT, SDK_SITE, run

PAGE = (ROOT / "docs/sdk-python.md").read_text()
SNIPPETS = "\n".join(re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))
LAYER = "".join(path.read_text() for path in [*SDK_SITE.glob("bothy/aio/*.py"), *SDK_SITE.glob("bothy/_[ow]*.py")])


def calls_of(thing):
    return {name for name, _ in inspect.getmembers(thing, inspect.isroutine) if not name.startswith("_")}


def python(cluster, directory, *arguments, **options):
    return run(sys.executable, *arguments, cwd=directory, env={**cluster.env, "PYTHONPATH": str(SDK_SITE)}, **options)


def test_it_is_the_installed_wheel_that_is_tested():
    assert Path(bothy.__file__).parent == SDK_SITE / "bothy" and (SDK_SITE / "bothy/py.typed").exists()
    assert (SDK_SITE / f"bothy-{bothy.__version__}.dist-info/RECORD").exists()


def test_every_public_method_is_called_with_every_field():
    table = (ROOT / "proto/wire/method.h").read_text().split("#define INTERNAL_METHODS")[0]
    names = re.findall(r"^ +X\((\w+),", table, re.MULTILINE)
    assert len(names) > 70 and [name for name in names if not re.search(rf"\b{name}\b", LAYER)] == []
    # A tenant is named by the header, and nothing here shows progress.
    unused = {field.name for name in names for field in getattr(_methods, name).request.DESCRIPTOR.fields
              if not re.search(rf"\b{field.name}\b", LAYER)}
    assert unused == {"measure"}


def test_both_clients_have_the_same_calls_and_arguments():
    for name in bothy.aio.__all__:
        blocking, other = getattr(bothy, name), getattr(bothy.aio, name)
        assert blocking is not other and calls_of(blocking) == calls_of(other)
        for call in calls_of(blocking):
            one, two = (inspect.signature(getattr(kind, call)).parameters for kind in (blocking, other))
            assert list(one) == list(two)


def test_the_manual_lists_exactly_the_calls_that_there_are():
    client = bothy.Client("https://localhost:1")
    scope = {**vars(bothy), "client": client, "workspace": client.workspace("w")}
    rows = re.findall(r"^\| `([\w.]+)` \| (.*) \|$", PAGE.split("## Reference")[1], re.MULTILINE)
    assert {name: set(re.findall(r"`(\w+)`", calls)) for name, calls in rows} == {
        name: calls_of(eval(name, scope)) for name, _ in rows}
    groups = {f"{owner}.{name}" for owner in ("client", "workspace") for name, value in vars(scope[owner]).items()
              if type(value).__name__ in bothy.aio.__all__}
    assert groups <= set(dict(rows))


def test_the_manuals_snippets_run(cluster, tmp_path):
    assert SNIPPETS.count("Client(") >= 8
    done = python(cluster, tmp_path, "-W", "error::ResourceWarning", "-c", SNIPPETS)
    assert done.stdout.startswith("42\n") and "Traceback" not in done.stderr and "Warning" not in done.stderr


def test_the_examples_run(cluster, tmp_path):
    assert python(cluster, tmp_path, ROOT / "tools/examples/hello.py").stdout == "42\n"
    verdicts = python(cluster, tmp_path, ROOT / "tools/examples/try_fixes.py").stdout.splitlines()
    assert len(verdicts) == 3 and [line for line in verdicts if "passes" in line] == [
        "passes: sum(values) / len(values)"]


def test_a_users_mypy_sees_the_types(cluster, tmp_path):
    mistakes = ["bothy.Client().run('x').stdout + b''", "bothy.Client().workspace('w').files.open('f', 'rb').write('')",
                "bothy.aio.Client().run('x').stdout", "bothy.Client().workspace('w').info().resources.memory"]
    (tmp_path / "user.py").write_text(SNIPPETS + "\n".join(mistakes))
    report = python(cluster, tmp_path, "-m", "mypy", "--strict", "user.py", check=False, timeout=180).stdout
    lines = {int(line) - SNIPPETS.count("\n") for line in re.findall(r"^user.py:(\d+): error", report, re.MULTILINE)}
    assert lines == {1, 2, 3, 4}, report


@pytest.fixture
def profile(tmp_path, monkeypatch):
    for variable in "URL", "TOKEN", "ADMIN_TOKEN", "CA", "TENANT":
        monkeypatch.delenv(f"BOTHY_{variable}", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "bothy").mkdir()
    return tmp_path / "bothy/profile.json"


def choose(**given):
    return _settings.choose(**{"url": None, "token": None, "admin_token": None, "ca_file": None, **given})


def test_the_profile_that_up_saved_is_enough(cluster, profile, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", "relative")
    monkeypatch.setenv("HOME", cluster.env["HOME"])
    with bothy.Client() as client:
        assert not client.tokens.identify().by_operator
    monkeypatch.setenv("BOTHY_TENANT", "default")
    with bothy.Client() as inherited, bothy.Client(token=cluster.token) as chosen:
        assert inherited.tokens.identify().by_operator and not chosen.tokens.identify().by_operator


def test_arguments_beat_the_environment_which_beats_the_profile(profile, monkeypatch):
    with pytest.raises(errors.FailedPrecondition, match="no cluster is chosen"):
        choose()
    saved = {"url": "https://localhost", "token": "saved", "admin_token": "admin", "ca_file": "ca.pem"}
    profile.write_text("\ufeff" + json.dumps({"version": 1, **saved}))
    assert choose() == {**saved, "ca_file": str(profile.parent / "ca.pem")}
    assert choose(url="HTTPS://LocalHost:443/")["token"] == "saved"
    assert set(choose(url="https://localhost:2").values()) == {"https://localhost:2", ""}
    monkeypatch.setenv("BOTHY_TOKEN", "inherited")
    assert (choose()["token"], choose(token="given")["token"]) == ("inherited", "given")


@pytest.mark.parametrize("text, kind", [
    ('{"token": "secret"', errors.Malformed), ("[]", errors.Malformed), ("[" * 50_000, errors.Malformed),
    ('{"version": 1}', errors.Malformed), ('{"version": 2}', errors.UnsupportedVersion), (" " * 70_000, errors.TooBig),
    ('{"version": 1, "url": "https://localhost", "token": 5}', errors.Malformed),
    ('{"version": 1, "url": "https://localhost", "url": "https://localhost"}', errors.Malformed),
], ids=range(8))
def test_a_damaged_profile_stops_only_those_who_need_it(profile, text, kind):
    profile.write_text(text)
    with pytest.raises(kind, match="profile.json") as failure:
        choose()
    assert "secret" not in str(failure.value) and choose(url="https://localhost")["token"] == ""


@pytest.mark.parametrize("options", [
    {"url": "http://localhost"}, {"url": "https://localhost/x"}, {"url": "https://localhost:65536"},
    {"url": "https://me:secret@localhost"}, {"ca_file": "/nonexistent"}, {"ca_file": __file__}, {"token": "secret\n"},
    {"tenant": ""},
])
def test_bad_settings_are_refused_without_showing_a_secret(profile, options):
    with pytest.raises(errors.InvalidArgument) as failure:
        bothy.Client(**{"url": "https://localhost:1", "token": "t", **options}).tokens.identify()
    assert "secret" not in str(failure.value)


def test_any_name_survives_the_wire():
    assert _wire.escape(b"\xff" + "é\uef80".encode()) == "\uefffé\uefee\uefbe\uef80"
    rng = random.Random(3)
    for _ in range(2000):
        name = b"".join(rng.choices([b"a", b"\xff", b"\xee", b"\xbe", b"\x80", b"\xed\xb2\x80", "é".encode()], k=6))
        assert _wire.unescape(_wire.escape(name).encode().decode()) == name.decode(errors="surrogateescape")
    with pytest.raises(ValueError, match="null"):
        _wire.escape("a\0b")


def test_durations_times_and_enums_at_their_edges():
    assert [_wire.duration(value).ToMilliseconds() for value in (0, 1e-6, 0.07, timedelta(days=1))] == [
        0, 1, 70, 86_400_000]
    for bad in -1, float("nan"), float("inf"):
        with pytest.raises(ValueError):
            _wire.duration(bad)
    assert _wire.timestamp(datetime(1970, 1, 1, 1, tzinfo=timezone(timedelta(hours=2)))).seconds == -3600
    assert _wire.unpack(file_pb2.FileInfo(modify_time={"seconds": 1 << 60}), bothy.FileInfo).modify_time.year == 9999
    assert f"{_wire.unpack(workspace_pb2.Workspace(state=99), bothy.WorkspaceInfo).state}" == "unspecified"


def test_errors_are_typed_by_reason_or_else_by_code():
    def status(code, reason=None):
        return _retry.from_status(code, "why", [("bothy-reason", reason)] if reason else None, "host:1")
    reasons = re.findall(r"^ +X\((\w+), (\w+)\)", (ROOT / "common/base/err.h").read_text(), re.MULTILINE)
    for reason, code in reasons:
        error = pickle.loads(pickle.dumps(status(code, reason)))
        assert (type(error).reason, error.code, str(error)) == (reason, code.lower(), "why")
        assert isinstance(error, type(status(code, code)))
    newer = status("NOT_FOUND", "GPU_NOT_FOUND")
    assert (type(newer), newer.reason) == (errors.NotFound, "GPU_NOT_FOUND")
    assert type(status("UNAVAILABLE")) is errors.ConnectionLost


def test_what_is_retried_and_for_how_long():
    careful, free = (_retry.Retries(10, repeat) for repeat in (_retry.Repeat.WHILE_KEY_HOLDS, _retry.Repeat.FREELY))
    assert careful.delay(errors.Unavailable(), 0) is None and free.delay(errors.Internal(), 0) is None
    assert careful.delay(errors.ConnectionLost(), 0) and free.delay(errors.Unavailable(), 0)
    assert free.delay(errors.Unavailable(), 9) and free.delay(errors.Unavailable(), 10) is None
    free.progressed()
    told = errors.RateLimited()
    told.retry_after = 3
    assert 3 < free.delay(told, 100) < 3.1 and free.delay(told, 108) is None


def test_input_resumes_from_any_offset_that_is_kept():
    rng, given, taken, pending = random.Random(4), bytearray(), bytearray(), _input.Input()
    for _ in range(2000):
        given += (piece := rng.randbytes(rng.choice([1, 100, 5000])))
        pending.add(piece)
        while pending.has_unsent() and rng.random() < 0.8:
            taken += pending.take()
        if rng.random() < 0.2:
            del taken[max(len(taken) - rng.randrange(20_000), 0):]
            pending.resume(len(taken))
    while pending.has_unsent():
        taken += pending.take()
    assert taken == given
    pending.add(bytes(_input.SENT_BYTES_KEPT))
    pending.take()
    for offset in len(given) - 1, len(given) + _input.SENT_BYTES_KEPT + 1:
        with pytest.raises(errors.DataLoss):
            pending.resume(offset)


def test_neither_a_character_nor_a_line_is_joined_across_a_gap():
    decoder, lines = _output.Decoder(), _output.Lines()
    chunks = [decoder.chunk(process_pb2.ProcessServiceReadResponse(**{stream: {"offset_bytes": at, "content": data}}))
              for stream, at, data in [("stdout", 0, b"a\xc3"), ("stderr", 0, b"e\r"), ("stdout", 9, b"\xa9\nb"),
                                       ("stderr", 2, b"\n")]]
    assert [chunk.dropped_bytes for chunk in chunks] == [0, 0, 7, 0]
    assert [line for chunk in chunks for line in lines.add(chunk)] + lines.finish() == ["a", "\ufffd\ufffd", "e", "b"]
    with pytest.raises(errors.DataLoss):
        decoder.chunk(process_pb2.ProcessServiceReadResponse(stdout={"offset_bytes": 11, "content": b"b"}))
