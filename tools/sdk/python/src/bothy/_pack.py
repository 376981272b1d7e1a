"""A local directory as a build's source. These calls block."""

import fnmatch
import os
import posixpath
import stat
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ._wire import PIECE_BYTES, Name

_TIME = 315532800
"Of every file, so that the same files give the same bytes on any machine."


def _covers(pattern: Sequence[str], names: Sequence[str], partly: bool = False) -> bool:
    """With `partly`, also if it may cover something beneath that path."""
    places = {0}
    for name in names:
        if len(pattern) in places:
            return True
        for at in range(len(pattern) - 1):
            if at in places and pattern[at] == "**":
                places.add(at + 1)
        places = ({at + 1 for at in places if fnmatch.fnmatchcase(name, pattern[at].replace("[^", "[!"))} |
                  {at for at in places if pattern[at] == "**"})
    return len(pattern) in places or (partly and bool(places))


class Patterns:
    """A file in the form of .dockerignore. One that is missing covers nothing."""

    def __init__(self, path: Path | None = None) -> None:
        self._items: list[tuple[list[str], bool]] = []
        text = path.read_text("utf-8-sig", "surrogateescape") if path and path.exists() else ""
        for line in (line.strip() for line in text.split("\n") if not line.startswith("#")):
            if line.strip("!./"):
                plain = line.removeprefix("!").lstrip(" \t/")
                deep = plain.startswith("**") and plain[2:3] not in ("", "/")
                self._items.append((posixpath.normpath("**/" + plain[1:] if deep else plain).split("/"),
                                    line[0] == "!"))

    def cover(self, path: str, wholly: bool) -> bool:
        """With `wholly`, only if they cover all that is beneath it too."""
        return next((not negates for pattern, negates in reversed(self._items)
                     if _covers(pattern, path.split("/"), wholly and negates)), False)


def list_files(root: Path, dockerfile: str | None) -> list[str]:
    """A Dockerfile and its list are always among them, since the cluster reads those."""
    lists, needed = [Patterns(root / ".bothyignore")], set()
    if dockerfile:
        path = posixpath.normpath(dockerfile)
        name = f"{path}.dockerignore" if (root / f"{path}.dockerignore").exists() else ".dockerignore"
        lists.append(Patterns(root / name))
        needed = {path, name, *map(str, Path(path).parents)}

    def goes(path: str, wholly: bool) -> bool:
        return path in needed or not (posixpath.basename(path) == ".git"
                                      or any(each.cover(path, wholly) for each in lists))

    found, waiting = [], [""]
    while waiting:
        parent = waiting.pop()
        with os.scandir(root / parent) as entries:
            for entry in entries:
                path = parent + entry.name
                if goes(path, False):
                    found.append(path)
                if entry.is_dir(follow_symlinks=False) and goes(path, True):
                    waiting.append(path + "/")
    return sorted(found, key=os.fsencode)


def _entry(root: Path, path: str) -> Iterator[bytes]:
    found, info = os.lstat(root / path), tarfile.TarInfo(path)
    info.mode, info.mtime = stat.S_IMODE(found.st_mode), _TIME
    if stat.S_ISLNK(found.st_mode):
        info.type, info.linkname = tarfile.SYMTYPE, os.readlink(root / path)
    elif stat.S_ISDIR(found.st_mode):
        info.type = tarfile.DIRTYPE
    elif stat.S_ISREG(found.st_mode):
        info.size = found.st_size
    else:
        return
    yield info.tobuf(tarfile.GNU_FORMAT)
    if left := info.size:
        with open(root / path, "rb") as file:
            while left:
                if not (piece := file.read(min(left, PIECE_BYTES))):
                    raise OSError(f"{root / path} shrank while it was read; try again")
                left -= len(piece)
                yield piece
        yield bytes(-info.size % tarfile.BLOCKSIZE)


class Packed:
    """Reads as a tar file of the directory."""

    def __init__(self, directory: Name, dockerfile: str | None) -> None:
        self._pieces = self._make(Path(os.fsdecode(directory)), dockerfile)

    @staticmethod
    def _make(root: Path, dockerfile: str | None) -> Iterator[bytes]:
        for path in list_files(root, dockerfile):
            yield from _entry(root, path)
        yield bytes(2 * tarfile.BLOCKSIZE)

    def read(self, size: int, /) -> bytes:
        """It may give more than was asked for."""
        gathered = bytearray()
        for piece in self._pieces:
            gathered += piece
            if len(gathered) >= size:
                break
        return bytes(gathered)
