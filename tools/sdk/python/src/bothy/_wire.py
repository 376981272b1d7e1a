"""Between Python's values and the schema's."""

import dataclasses
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Generic, TypeVar, Union

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from . import types
from ._bases import EPOCH, Word

Q = TypeVar("Q", bound=Message)
R = TypeVar("R", bound=Message)
T = TypeVar("T")

Name = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]
"A path, an argument or a variable's value: bytes, to the kernel."
Argv = Union[str, Sequence[Name]]
"A command line for the shell, or a program and its arguments."
Env = Union[Mapping[str, str], Mapping[str, Name]]
Seconds = Union[float, timedelta]
Money = Union[Decimal, int, str]
"Never a float, which could not hold 0.1."
When = Union[date, str]
"A datetime; or a date, or text such as 2026-12, which starts in the tenant's billing time zone."

PAGE_SIZE_MAX = 1000
PIECE_BYTES = 256 * 1024
"No request carries more content."
_SECONDS_MAX = 315_576_000_000  # A Duration's.
_NAME_FIELDS = {"argv", "cwd", "env", "ignore", "link_target", "old_path", "output_pattern", "outside_paths", "path",
                "scope", "shell"}
_ESCAPES = re.compile("[\uef80-\uefff]")
_TO_ESCAPE = re.compile("[\uef80-\uefff\udc80-\udcff]")


@dataclasses.dataclass(frozen=True)
class Method(Generic[Q, R]):
    name: str
    request: type[Q]
    response: type[R]
    changes: bool
    for_operator: bool


def to_bytes(value: Name) -> bytes:
    plain = os.fspath(value)
    return plain if isinstance(plain, bytes) else plain.encode("utf-8", "surrogateescape")


def escape(value: Name) -> str:
    """As types.proto spells bytes that are not UTF-8."""
    plain = to_bytes(value)
    if b"\0" in plain:
        raise ValueError(f"embedded null byte in {plain[:80]!r}")
    return _TO_ESCAPE.sub(lambda found: "".join(chr(0xEF00 + byte) for byte in to_bytes(found[0])),
                          plain.decode("utf-8", "surrogateescape"))


def unescape(text: str) -> str:
    """With lone surrogates for the bytes that are not UTF-8, as os.listdir has them."""
    return to_bytes(_ESCAPES.sub(lambda found: chr(ord(found[0]) - 0xEF00 + 0xDC00), text)).decode(
        "utf-8", "surrogateescape")


def escape_all(values: Name | Iterable[Name]) -> list[str]:
    """One name alone is a list of one, and not of its characters."""
    if isinstance(values, (str, bytes, os.PathLike)):
        return [escape(values)]
    return [escape(value) for value in values]


def escape_env(env: Env | None) -> dict[str, str]:
    return {escape(key): escape(value) for key, value in (env or {}).items()}


def seconds(value: Seconds) -> float:
    count = value.total_seconds() if isinstance(value, timedelta) else value
    if not 0 <= count <= _SECONDS_MAX:
        raise ValueError(f"a duration is from 0 to {_SECONDS_MAX} seconds, not {value!r}")
    return count


def duration(value: Seconds | None) -> Duration | None:
    if value is None:
        return None
    # The cluster counts milliseconds, and takes 0 as none: so round up.
    whole, ms = divmod(math.ceil(round(seconds(value) * 1000, 6)), 1000)
    return Duration(seconds=whole, nanos=ms * 1_000_000)


def timestamp(value: datetime | None) -> Timestamp | None:
    """A naive time is local, as everywhere in Python."""
    if value is None:
        return None
    since = (value if value.tzinfo else value.astimezone()) - EPOCH
    return Timestamp(seconds=since.days * 86400 + since.seconds, nanos=since.microseconds * 1000)


def when(value: When | None) -> str:
    if isinstance(value, datetime) and not value.tzinfo:
        value = value.astimezone()
    return value.isoformat() if isinstance(value, date) else value or ""


def money(value: Money) -> str:
    if isinstance(value, float):
        raise TypeError(f"an amount is a Decimal, an int or a str, such as Decimal('{value}'), and not a float")
    return f"{value.normalize():f}" if isinstance(value, Decimal) else str(value)


def word(kind: type[Word], value: str | None) -> str | None:
    """The schema's name for a member of an enum."""
    if value is None:
        return None
    choices = [member.value for member in kind]
    if value not in choices:
        raise ValueError(f"{value!r} is no {kind.__name__}; choose from {', '.join(choices[1:])}")
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", kind.__name__).upper() + "_" + kind(value).name


def pack(value: Any, kind: type[Q]) -> Q | None:
    """The message for one of the flat dataclasses that are options too."""
    if value is None:
        return None
    if type(value) is not types._BY_MESSAGE[kind.DESCRIPTOR.name]:
        raise TypeError(f"expected a bothy.{kind.DESCRIPTOR.name}, not {type(value).__name__}")
    fields: dict[str, Any] = {}
    for field in kind.DESCRIPTOR.fields:
        item = getattr(value, field.name)
        if field.label == field.LABEL_REPEATED and isinstance(item, str):
            raise TypeError(f"`{field.name}` is a list of strings, not one string")
        if field.enum_type:
            if field.name != "level":  # A bound's is for results.
                fields[field.name] = word(getattr(types, field.enum_type.name), item)
        elif field.message_type and not field.message_type.GetOptions().map_entry:
            fields[field.name] = duration(item)
        elif field.type == field.TYPE_STRING and field.name in types._DECIMALS:
            fields[field.name] = "" if item is None else money(item)
        else:
            fields[field.name] = escape(item) if _is_name(field) else item
    message: Q = kind(**fields)
    return message


def pack_all(values: Iterable[Any], kind: type[Q]) -> list[Q]:
    return [message for value in values if (message := pack(value, kind)) is not None]


def _is_name(field: Any) -> bool:
    return field.name in _NAME_FIELDS or field.full_name in ("bothy.v1.FileInfo.name", "bothy.v1.TraceItem.paths")


def _moment(value: Timestamp) -> datetime:
    try:
        return EPOCH + timedelta(seconds=value.seconds, microseconds=value.nanos // 1000)
    except OverflowError:  # A file's time may be anything, and must not stop its directory from being listed.
        return (datetime.max if value.seconds > 0 else datetime.min).replace(tzinfo=EPOCH.tzinfo)


def _unpack_item(field: Any, value: Any) -> Any:
    if field.enum_type:
        members = list(getattr(types, field.enum_type.name))
        known = field.enum_type.values_by_number.get(value)
        return members[known.index if known else 0]
    if isinstance(value, Duration):
        return value.seconds + value.nanos / 1e9
    if isinstance(value, Timestamp):
        return _moment(value)
    if isinstance(value, Message):
        return unpack(value, types._BY_MESSAGE[field.message_type.name])
    if isinstance(value, str) and field.name in types._DECIMALS:
        return Decimal(value)
    return unescape(value) if _is_name(field) else value


def unpack(message: Message, kind: type[T]) -> T:
    fields: dict[str, Any] = {}
    for field, value in message.ListFields():
        if field.message_type and field.message_type.GetOptions().map_entry:
            fields[field.name] = {_unpack_item(field, key): _unpack_item(field, value[key]) for key in sorted(value)}
        elif isinstance(value, (Message, str, bytes, int, float)):
            fields[field.name] = _unpack_item(field, value)
        else:
            fields[field.name] = [_unpack_item(field, item) for item in value]
    return kind(**fields)


def describe_command(request: Any, command: Argv, env: Env | None, cwd: Name, user: str, **more: Any) -> None:
    """Sets the fields that every request for a command has. `more` holds durations, and perhaps a terminal."""
    if isinstance(command, (bytes, os.PathLike)):
        raise TypeError("a command is a str for the shell, or a list of a program and its arguments")
    if isinstance(command, str):
        request.shell = escape(command)
    else:
        request.argv.extend(escape_all(command))
    request.env.update(escape_env(env))
    request.cwd, request.user = escape(cwd), user
    for name, value in more.items():
        if value is not None:
            field = getattr(request, name)
            field.CopyFrom(duration(value) if isinstance(field, Duration) else pack(value, type(field)))
            field.SetInParent()
