"""What a failed call means, and whether to make it again. No I/O."""

import enum
import random
import re
from typing import Any

from . import errors

FIRST_DELAY_S = 0.05
DELAY_MAX_S = 2.0
_BAD_CERTIFICATE = re.compile("certificate.verify.failed|not in peer certificate|hostname verification", re.IGNORECASE)


def from_status(code: str, details: str, trailers: Any, target: str) -> errors.Error:
    """`code` is gRPC's name for it."""
    fields = {key: value for key, value in trailers or ()}
    code = code.replace("CANCELLED", "CANCELED")
    reason = fields.get("bothy-reason")
    if not reason and _BAD_CERTIFICATE.search(details):
        return errors.UntrustedCertificate(f"cannot trust the certificate of {target}; set BOTHY_CA to the file of "
                                           f"its authority ({details})")
    # The cluster always gives a reason. gRPC has all of these for a stream that was reset or a connection that broke.
    if not reason and code in ("UNAVAILABLE", "INTERNAL", "UNKNOWN", "CANCELED"):
        return errors.ConnectionLost(f"no answer from {target}: {details}")
    kind = errors._BY_REASON.get(reason or code) or errors._BY_REASON.get(code) or errors.Error
    error = kind(details)
    error.reason = reason or error.reason
    if re.fullmatch("[0-9]{1,9}", fields.get("grpc-retry-pushback-ms", "")):
        error.retry_after = int(fields["grpc-retry-pushback-ms"]) / 1000
    elif re.fullmatch("[0-9]{1,9}", fields.get("retry-after", "")):
        error.retry_after = float(fields["retry-after"])
    return error


class Repeat(enum.Enum):
    """After which failures a call may be made again. It always may where the cluster has said when."""

    FREELY = enum.auto()
    "After any outage: to do it twice does no harm, or the workspace keeps the key with the command."
    WHILE_KEY_HOLDS = enum.auto()
    "After a lost connection, but not after an outage inside the cluster: a program that restarts forgets keys."


class Retries:
    """The tries of one call. Its patience counts from the first of a run of failures."""

    def __init__(self, patience: float, repeat: Repeat) -> None:
        self._patience, self._repeat = patience, repeat
        self.progressed()

    def progressed(self) -> None:
        self._since: float | None = None
        self._delay = FIRST_DELAY_S

    def delay(self, error: errors.Error, now: float, patience_max: float | None = None) -> float | None:
        """How long to wait before the next try, or None to give up."""
        outage = errors.Unavailable if self._repeat is Repeat.FREELY else errors.ConnectionLost
        # A closed port is the workspace's own affair, and no outage.
        if error.retry_after is None and (not isinstance(error, outage) or isinstance(error, errors.NothingListens)):
            return None
        self._since = now if self._since is None else self._since
        # Spread out, or the callers that were refused together would come back together.
        delay = (error.retry_after or 0) + self._delay * random.uniform(0.5, 1)
        self._delay = min(2 * self._delay, DELAY_MAX_S)
        patience = self._patience if patience_max is None else min(self._patience, patience_max)
        return delay if now + delay < self._since + patience else None
