"""Writes a node's journal, so that billing gets usage of any time and amount by the way that real usage comes."""

import hashlib
import struct
import subprocess
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

PROTO = Path(__file__).resolve().parents[2] / "proto"
SEGMENT_BYTES = 1 << 20
RUNNING, ASLEEP, STOPPED = (f"WORKSPACE_STATE_{name}" for name in ("RUNNING", "ASLEEP", "STOPPED"))


def load_internal_class(file_name: str, name: str) -> Any:
    pool: Any = descriptor_pool.DescriptorPool()
    with tempfile.NamedTemporaryFile() as out:
        subprocess.run(["protoc", f"-I{PROTO}", "--include_imports", f"--descriptor_set_out={out.name}",
                        PROTO / "bothy/internal/v1" / file_name], check=True)
        for file in descriptor_pb2.FileDescriptorSet.FromString(out.read()).file:
            pool.Add(file)
    make: Any = getattr(message_factory, "GetMessageClass", None) or message_factory.MessageFactory(pool).GetPrototype
    return make(pool.FindMessageTypeByName(f"bothy.internal.v1.{name}"))


Record = load_internal_class("record.proto", "Record")


def life(start_us: int, placement: Mapping[str, Any], **fields: Any) -> bytes:
    """Here the monotonic clock is the wall clock."""
    described = {"placement": {"project": "default", "create_time_us": start_us, **placement}, "state": RUNNING,
                 "start_time_us": start_us, "start_monotonic_us": start_us, **fields}
    return bytes(Record(time_us=start_us, life=described).SerializeToString())


def readings(time_us: int, each: Iterable[Mapping[str, Any]]) -> bytes:
    return bytes(Record(time_us=time_us, readings={"monotonic_us": time_us, "readings": each}).SerializeToString())


def write(directory: Path, records: Iterable[bytes]) -> tuple[str, int]:
    """Replaces the journal of a node that is down. Returns its id, and the number of its last record."""
    for old in directory.glob("*.journal"):
        old.unlink()
    journal_id, segment, first, sequence = uuid.uuid4().hex[:20], bytearray(), 1, 0
    for sequence, record in enumerate(records, 1):
        if len(segment) >= SEGMENT_BYTES:
            (directory / f"v1-{journal_id}-{first:020}.journal").write_bytes(segment)
            segment, first = bytearray(), sequence
        rest = struct.pack(">QI", sequence, len(record)) + record
        segment += hashlib.sha256(rest).digest()[:8] + rest
    (directory / f"v1-{journal_id}-{first:020}.journal").write_bytes(segment)
    return journal_id, sequence
