"""A command's input on its way, kept so that it can be sent again after a break. No I/O."""

import collections
import enum

from . import errors

UNSENT_BYTES_MAX = 1 << 20
"A writer waits beyond this."
SENT_BYTES_KEPT = 16 << 20
"The cluster does not acknowledge input. This is well above what its windows let be in transit."
_SMALL_BYTES = 4096


class Pipe(enum.Enum):
    PIPE = enum.auto()


PIPE = Pipe.PIPE
"As `stdin`: keep it open, for `Command.write`."


class Input:
    def __init__(self) -> None:
        self.closed = self.used = False
        self._unsent: collections.deque[bytes] = collections.deque()
        self._sent: collections.deque[bytes] = collections.deque()
        self._unsent_bytes = self._kept_bytes = 0
        self._offset: int | None = None  # Where the next byte goes in the command's stdin.

    def has_room(self) -> bool:
        return self._unsent_bytes < UNSENT_BYTES_MAX

    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def has_arrived(self, offset: int) -> bool:
        """All of it, at a command that has been given so many bytes and can be given more."""
        return not self._unsent and not self.closed and offset >= (self._offset or 0)

    def add(self, piece: bytes) -> None:
        self.used = True
        self._unsent_bytes += len(piece)
        _join(self._unsent, piece)

    def take(self) -> bytes:
        piece = self._unsent.popleft()
        self._unsent_bytes -= len(piece)
        self._offset = (self._offset or 0) + len(piece)
        self._kept_bytes += len(piece)
        _join(self._sent, piece)
        while self._kept_bytes - len(self._sent[0]) >= SENT_BYTES_KEPT:
            self._kept_bytes -= len(self._sent.popleft())
        return piece

    def discard(self) -> None:
        """The command takes no more."""
        self.closed, self._unsent_bytes = True, 0
        self._unsent.clear()

    def resume(self, offset: int) -> None:
        """The command has been given so many bytes: what was sent beyond them is unsent again."""
        lost = (self._offset or 0) - offset if self._sent else 0
        if not 0 <= lost <= self._kept_bytes:
            raise errors.DataLoss(f"cannot resume the command's input: it has taken {offset} bytes, and "
                                  f"{self._offset} were sent")
        self._offset = offset
        self._kept_bytes -= lost
        self._unsent_bytes += lost
        while lost:
            piece = self._sent.pop()
            if len(piece) > lost:
                self._sent.append(piece[:-lost])
                piece = piece[-lost:]
            self._unsent.appendleft(piece)
            lost -= len(piece)


def _join(pieces: collections.deque[bytes], piece: bytes) -> None:
    """Small pieces are put together, so that a bound on bytes is one on memory."""
    if pieces and len(pieces[-1]) + len(piece) <= _SMALL_BYTES:
        pieces[-1] += piece
    else:
        pieces.append(piece)
