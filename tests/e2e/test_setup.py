"""bothy-setup, the configuration that it writes, and bothy as it is installed."""

import re

import pytest
from fleet import write_certificate
from harness import BOTHY, BUILD, ROOT, free_port, run
from private_host import private_host


def set_up(directory, **changes):
    write_certificate(directory / "tls", [])
    options = {"machines": "192.0.2.1", "api-url": "https://api.test", "workspace-domain": "ws.test",
               "certificate": directory / "tls.crt", "private-key": directory / "tls.key", **changes}
    words = [word for name, value in options.items() if value for word in (f"--{name}", value)]
    return run(BUILD / "bin/bothy-setup", *words, directory / "out", check=False)


@pytest.fixture
def machine(tmp_path):
    assert set_up(tmp_path).stderr == ""
    return tmp_path / "out/192.0.2.1"


def check(program, file):
    return run(BUILD / f"bin/bothy-{program}", "--check-config", file, check=False)


@pytest.mark.parametrize("changes, part", [
    ({"machines": "192.0.2.1,192.0.2.2"}, "one, three or five"),
    ({"machines": "192.0.2.1,192.0.2.2,192.0.2.1"}, "twice"),
    ({"machines": "one.example"}, "no IPv4 address"),
    ({"machines": "192.0.2.1,192.0.2.2,192.0.2.3"}, "--store s3://"),
    ({"store": "s3://bucket"}, "--s3-credentials"),
    ({"api-url": "api.test"}, "https://"),
    ({"workspace-domain": 'a"b'}, "quote"),
    ({"certificate": "/absent"}, "/absent"),
    ({"private-key": None}, "--private-key is missing"),
    ({"colour": "red"}, "no option"),
])
def test_a_mistake_gets_one_sentence_and_leaves_nothing(tmp_path, changes, part):
    refused = set_up(tmp_path, **changes)
    assert refused.returncode and part in refused.stderr and refused.stderr.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_keys_are_private_and_never_overwritten(tmp_path, machine):
    before = {file: file.read_bytes() for file in machine.parent.rglob("*") if file.is_file()}
    assert "exists" in set_up(tmp_path).stderr
    assert all(file.read_bytes() == content and file.stat().st_mode & 0o077 == 0 for file, content in before.items())


@pytest.mark.parametrize("program", ["scheduler", "billing", "edge", "worker"])
def test_each_commented_default_is_valid_however_the_file_is_saved(machine, program):
    file = machine / program / f"{program}.yaml"
    text = re.sub(r'(?m)^#(\w+: [^"])', r"\1", file.read_text())
    file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert (checked := check(program, file)).returncode == 0, checked.stderr


@pytest.mark.parametrize("program, line, part", [
    ("scheduler", "node_los_delay: 5s", "node_los_delay"),
    ("scheduler", "node_loss_delay: soon", "soon"),
    ("scheduler", "webhook_open: [everywhere]", "everywhere"),
    ("billing", "log_level: loud", "info or warn"),
    ("billing", "log_format: json", "twice"),
    ("edge", "workers: -1", "workers"),
])
def test_a_bad_setting_is_named_with_its_file_and_line(machine, program, line, part):
    file = machine / program / f"{program}.yaml"
    file.write_text(text := f"{file.read_text()}{line}\n")
    refused = check(program, file)
    assert refused.returncode and f"{file}:{len(text.splitlines())}" in refused.stderr and part in refused.stderr


def test_the_installed_programs_need_no_checkout(tmp_path):
    with private_host() as host:
        try:
            host.as_root("cmake", "--install", BUILD, "--prefix", "/usr/local")
            host.as_root("ldconfig")
            for folder in {BUILD, ROOT}:
                host.as_root("sh", "-c", '[ ! -d "$0" ] || mount -t tmpfs none "$0"', folder)
            assert host.as_root("test", "-e", BOTHY, check=False).returncode
            host.as_person("sudo", "bothy", "up", "--port", free_port(), timeout=300)
            assert host.as_person("bothy", "run", "--", "python", "-c", "print(6 * 7)").stdout == "42\n"
            host.as_person("bothy", "create", "w")
            host.as_person("bothy", "snapshot", "w", "stored")
            write_certificate(tmp_path / "tls", [])
            host.as_root("bothy-setup", "--machines", "192.0.2.1", "--api-url", "https://api.test",
                         "--workspace-domain", "ws.test", "--certificate", tmp_path / "tls.crt", "--private-key",
                         tmp_path / "tls.key", "out")
        finally:
            host.as_root("sh", "-c", f"bothy down --dir {host.cluster_dir} --purge", timeout=120)
