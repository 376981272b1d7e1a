"""What a run of code comes to."""

import dataclasses

from .types import CodeError, CodeValue


@dataclasses.dataclass(frozen=True)
class CodeResult:
    stdout: str
    stderr: str
    values: list[CodeValue]
    "Its pictures, what it gave to `display`, and its last value, in their order."
    error: CodeError | None
    run_count: int
    timed_out: bool
    dropped_bytes: int
    "Of output and values, past `max_output_bytes`."

    @property
    def value(self) -> CodeValue | None:
        """Of the last expression."""
        return next((value for value in self.values if value.last), None)

    @property
    def text(self) -> str | None:
        """That value as the language's own prompt would print it."""
        return self.value.text if self.value else None
