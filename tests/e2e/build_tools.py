"""What the tests of builds share: source trees, repositories, and reading a build."""

import io
import tarfile

from harness import run, unique


def tree(folder, files):
    """Writes {path: text or bytes} there. None removes one."""
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            (folder / path).unlink()
        else:
            (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def tar_of(*entries):
    """Each is a name, and then its content or the fields of its TarInfo."""
    with tarfile.open(fileobj=(made := io.BytesIO()), mode="w") as archive:
        for name, what in entries:
            info, content = tarfile.TarInfo(name), what if isinstance(what, bytes) else b""
            info.size = len(content)
            for field, value in ({} if isinstance(what, bytes) else what).items():
                setattr(info, field, value)
            archive.addfile(info, io.BytesIO(content))
    return made.getvalue()


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


class Repository:
    """One at the mock git host. If its name holds `private`, it wants the password."""

    def __init__(self, outside, name="app"):
        name = f"{unique(name)}.git"
        self.folder, self.url = outside.folder / "git" / name, f"http://git.test/{name}"
        run("git", "init", "-b", "main", self.folder)

    def git(self, *words):
        return run("git", "-C", self.folder, "-c", "user.name=test", "-c", "user.email=test@example.com", *words).stdout

    def commit(self, files):
        tree(self.folder, files)
        self.git("add", "-A")
        self.git("commit", "-m", "Change")
        return self.git("rev-parse", "HEAD").strip()


def built(client, source, check=True, **options):
    return client.builds.wait(client.builds.create(source, **options), check=check)


def steps(build):
    return {step.name: step for step in build.steps}


def ran(build):
    return {step.name for step in build.steps if step.start_time and not step.cached}


def digests(build):
    return {f"{step.name}/{each.path}": each.digest for step in build.steps for each in step.artifacts}


def artifact(client, build, step, index=0):
    return b"".join(client.blobs.read(steps(build)[step].artifacts[index]))


def log(client, build):
    return b"".join(news.log for news in client.builds.watch(build, until_now=True)).decode()
