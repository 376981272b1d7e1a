"""The exceptions that are not generated."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._output import Result

STDERR_TAIL_CHARS = 2000


class Error(Exception):
    """A call failed. Catch the subclass for a reason; the message is for people."""

    reason = "UNKNOWN"
    "A stable word. One that is newer than this SDK comes with the class for its code."
    code = "unknown"
    "The gRPC status, such as `not_found`."
    _errnum = 0

    def __init__(self, message: str = "") -> None:
        self.args = (message,)
        self.message = message
        self.retry_after: float | None = None
        "In how many seconds it is worth trying again, if the cluster has said."
        if self._errnum:  # It is an OSError too.
            setattr(self, "errno", self._errnum)
            setattr(self, "strerror", message)

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[Any, ...]:
        named = {name: getattr(self, name) for name in ["filename"] if hasattr(self, name)}
        return type(self), (self.message,), {**vars(self), **named}


class CommandFailed(Exception):
    """A command that was run with `check=True` did not exit with 0. The call itself succeeded, so this is no Error."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        why = f" ({self.result.interruption.message})" if self.result.interruption else ""
        why += "".join(f" ({denial.host}: {denial.message})" for denial in self.result.denials)
        tail = self.result.stderr[-STDERR_TAIL_CHARS:].strip()
        return f"the command exited with status {self.result.exit_code}{why}" + (f": {tail}" if tail else "")
