"""What the generated bothy.types builds on."""

import enum
import stat
from datetime import datetime, timezone

EPOCH = datetime.fromtimestamp(0, timezone.utc)
_FORMATS = {"regular": stat.S_IFREG, "directory": stat.S_IFDIR, "symlink": stat.S_IFLNK}


class Word(str, enum.Enum):
    """Equal to its name in lower case, and printed as that."""

    def __str__(self) -> str:
        return str(self.value)


class Stat:
    """Lets a FileInfo stand in for an os.DirEntry or an os.stat_result."""

    type: str
    mode: int
    size_bytes: int
    modify_time: datetime
    uid: int
    gid: int

    def is_dir(self) -> bool:
        return self.type == "directory"

    def is_file(self) -> bool:
        return self.type == "regular"

    def is_symlink(self) -> bool:
        return self.type == "symlink"

    @property
    def st_mode(self) -> int:
        return _FORMATS.get(self.type, 0) | self.mode

    @property
    def st_size(self) -> int:
        return self.size_bytes

    @property
    def st_mtime(self) -> float:
        return self.modify_time.timestamp()

    @property
    def st_uid(self) -> int:
        return self.uid

    @property
    def st_gid(self) -> int:
        return self.gid
