"""Local files and trees to and from File messages, in constant memory. These calls block."""

import contextlib
import errno
import os
import secrets
import stat
import time
from collections.abc import Generator, Iterable, Iterator
from typing import BinaryIO

from google.protobuf.timestamp_pb2 import Timestamp

from . import errors
from ._wire import PIECE_BYTES, Name, escape, to_bytes, unescape
from .types import Transfer
from .v1 import types_pb2 as pb

DEPTH_MAX = 256
BATCH_FILES_MAX = 256
_PERMISSIONS = 0o1777  # Without setuid and setgid.


def root_name(path: Name) -> bytes:
    """What a copy of `path` is called inside a directory: "." where `cp -r` copies only the contents."""
    name = to_bytes(path).rstrip(b"/").rpartition(b"/")[2]
    return b"." if name in (b"", b"..") else name


def _parts(head: pb.File, pieces: Iterator[bytes]) -> Iterator[pb.File]:
    head.content = next(pieces, b"")
    for piece in pieces:
        head.more = True
        yield head
        head = pb.File(content=piece)
    yield head


def read_content(content: bytes, root: str) -> Iterator[pb.File]:
    return _parts(pb.File(path=root), (content[at:at + PIECE_BYTES] for at in range(0, len(content), PIECE_BYTES)))


def read_tree(path: Name, root: str) -> Iterator[pb.File]:
    """A link at `path` is followed. Beneath it links stay links, and sockets, pipes and devices are left out."""
    found = os.stat(path)
    if not stat.S_ISDIR(found.st_mode) and not stat.S_ISREG(found.st_mode):
        raise OSError(errno.EINVAL, "Neither a file nor a directory", os.fspath(path))
    return _walk(os.fsencode(path), found, root, {})


def _walk(path: bytes, found: os.stat_result, name: str, linked: dict[tuple[int, int], str]) -> Iterator[pb.File]:
    whole, nanos = divmod(found.st_mtime_ns, 10**9)
    file = pb.File(path=name, mode=stat.S_IMODE(found.st_mode), modify_time=Timestamp(seconds=whole, nanos=nanos))
    if stat.S_ISLNK(found.st_mode):
        file.type, file.link_target = pb.FILE_TYPE_SYMLINK, escape(os.readlink(path))
        yield file
    elif stat.S_ISDIR(found.st_mode):
        file.type = pb.FILE_TYPE_DIRECTORY
        yield file
        with os.scandir(path) as entries:
            for entry in entries:
                yield from _walk(entry.path, entry.stat(follow_symlinks=False),
                                 f"{name.rstrip('/')}/{escape(entry.name)}", linked)
    elif stat.S_ISREG(found.st_mode):
        first = linked.setdefault((found.st_dev, found.st_ino), name) if found.st_nlink > 1 else name
        if first != name:
            file.type, file.link_target = pb.FILE_TYPE_HARD_LINK, first
            yield file
            return
        file.type = pb.FILE_TYPE_REGULAR
        with open(path, "rb") as content:
            yield from _parts(file, iter(lambda: content.read(PIECE_BYTES), b""))


def batches(files: Iterable[pb.File]) -> Generator[list[pb.File], None, None]:
    """Enough for one message at a time."""
    batch, size = [], 0
    for file in files:
        batch.append(file)
        size += file.ByteSize()
        if size >= PIECE_BYTES or len(batch) == BATCH_FILES_MAX:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def beneath(root: str, path: str) -> list[bytes] | None:
    """The components of `path` after those of `root`, or None if it is not there."""
    top, parts = ([part for part in to_bytes(unescape(text)).split(b"/") if part not in (b"", b".")]
                  for text in (root, path))
    rest = parts[len(top):]
    inside = parts[:len(top)] == top and path.startswith("/") == root.startswith("/")
    return rest if inside and b".." not in rest and b"\0" not in b"".join(rest) else None


def _time_ns(file: pb.File) -> tuple[int, int]:
    ns = file.modify_time.seconds * 10**9 + file.modify_time.nanos if file.HasField("modify_time") else time.time_ns()
    return ns, ns


class Writer:
    """Makes the tree whose top is called `root` at exactly `destination`.

    The sender is not trusted: nothing lands outside the destination, by its path or through a link, and no file gets
    setuid or setgid. A file appears whole or not at all.
    """

    def __init__(self, root: str, destination: Name) -> None:
        self._root = root
        self._parent, self._top = os.path.split(os.path.realpath(os.fsencode(destination)))
        # The directories on the way to the last file: each one's name, its descriptor, and its File if we made it.
        self._open: list[tuple[bytes, int, pb.File | None]] = []
        self._partial: tuple[BinaryIO, bytes, bytes, pb.File] | None = None
        self._file_count = self._content_bytes = 0

    def add(self, files: Iterable[pb.File]) -> None:
        for file in files:
            if not self._partial:
                self._begin(file)
            if self._partial:
                self._continue(file)

    def finish(self) -> Transfer:
        if self._partial:
            raise errors.DataLoss(f"the cluster did not send the end of {unescape(self._partial[3].path)}")
        self._leave(0)
        return Transfer(file_count=self._file_count, content_bytes=self._content_bytes)

    def close(self) -> None:
        if self._partial:
            content, temporary, _, _ = self._partial
            self._partial = None
            with contextlib.suppress(OSError):
                content.close()
            os.unlink(temporary, dir_fd=self._open[-1][1])
        self._leave(0)

    def _components(self, path: str) -> list[bytes]:
        rest = beneath(self._root, path)
        if rest is None or len(rest) > DEPTH_MAX:
            raise errors.Malformed(f"the cluster sent {path!r}, which is outside {self._root!r} or too deep in it")
        return [self._top or b".", *rest]

    def _leave(self, depth: int) -> None:
        """A directory gets its mode and time last, since the one may forbid writing and writing moves the other."""
        while len(self._open) > depth:
            _, fd, made = self._open.pop()
            try:
                if made is not None:
                    os.fchmod(fd, (made.mode or 0o755) & _PERMISSIONS)
                    os.utime(fd, ns=_time_ns(made))
            finally:
                os.close(fd)

    def _enter(self, directories: list[bytes], last: pb.File | None = None) -> int:
        if not self._open:
            os.makedirs(self._parent, exist_ok=True)
            self._open.append((b"", os.open(self._parent, _directory_flags()), None))
        shared = 0
        while shared < min(len(directories), len(self._open) - 1) and directories[shared] == self._open[shared + 1][0]:
            shared += 1
        self._leave(shared + 1)
        for depth, name in enumerate(directories[shared:], shared + 1):
            parent, made = self._open[-1][1], last if depth == len(directories) else None
            try:
                os.mkdir(name, 0o777 if made is None else 0o700, dir_fd=parent)
            except FileExistsError:
                made = None
            self._open.append((name, os.open(name, _directory_flags(), dir_fd=parent), made))
        return self._open[-1][1]

    def _begin(self, file: pb.File) -> None:
        *directories, name = self._components(file.path)
        self._file_count += 1
        if file.type == pb.FILE_TYPE_DIRECTORY:
            self._enter([*directories, name], file)
            return
        if file.type not in (pb.FILE_TYPE_UNSPECIFIED, pb.FILE_TYPE_REGULAR) and not directories:
            raise errors.Malformed(f"the cluster sent a link for {file.path!r} itself")
        parent, temporary = self._enter(directories), b".bothy-" + secrets.token_hex(8).encode()
        if file.type == pb.FILE_TYPE_SYMLINK:
            os.symlink(to_bytes(unescape(file.link_target)), temporary, dir_fd=parent)
        elif file.type == pb.FILE_TYPE_HARD_LINK:
            self._link(self._components(file.link_target), temporary, parent)
        else:
            fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
            self._partial = open(fd, "wb"), temporary, name, file
            return
        try:
            if file.type == pb.FILE_TYPE_SYMLINK:
                os.utime(temporary, ns=_time_ns(file), dir_fd=parent, follow_symlinks=False)
            os.rename(temporary, name, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            with contextlib.suppress(FileNotFoundError):  # It also stays if both were names of one file.
                os.unlink(temporary, dir_fd=parent)

    def _link(self, target: list[bytes], name: bytes, parent: int) -> None:
        with contextlib.ExitStack() as opened:
            fd = self._open[0][1]
            for directory in target[:-1]:
                fd = os.open(directory, _directory_flags(), dir_fd=fd)
                opened.callback(os.close, fd)
            os.link(target[-1], name, src_dir_fd=fd, dst_dir_fd=parent, follow_symlinks=False)

    def _continue(self, part: pb.File) -> None:
        assert self._partial
        content, temporary, name, head = self._partial
        self._content_bytes += content.write(part.content)
        if part.more:
            return
        content.flush()
        os.fchmod(content.fileno(), (head.mode or 0o644) & _PERMISSIONS)
        os.utime(content.fileno(), ns=_time_ns(head))
        content.close()
        os.rename(temporary, name, src_dir_fd=self._open[-1][1], dst_dir_fd=self._open[-1][1])
        self._partial = None


def _directory_flags() -> int:
    """Not a constant, so that the package can be imported where these do not exist."""
    return os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
