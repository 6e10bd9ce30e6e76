"""Counts, sizes and progress as an operator reads them."""

from pydantic import ByteSize

from connectors.runtime.snapshot import SinkStatus, Splitting


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def buffer_use(sink: SinkStatus) -> str:
    sizes = (size for size in (sink.buffered_bytes, sink.buffer_limit) if size is not None)
    return " of ".join(map(_size, sizes)) or "-"


def progress_of(parent: Splitting) -> str:
    if parent.read is None or parent.parts is None:
        return f"every sink is done with {counted(parent.records, 'record')}; a start goes on from there"
    member = f", now in {parent.member}" if parent.member else ""
    return (
        f"{100 * parent.read // max(1, parent.size)}% of {_size(parent.size)} read{member}: "
        f"{counted(parent.records, 'record')}, {counted(parent.parts, 'part')} done"
    )


def _size(size: int) -> str:
    return ByteSize(size).human_readable()
