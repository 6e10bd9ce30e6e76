"""Messages that are split: how they are made, and which parts the manual says that each must give."""

import base64
import io
import random
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

BATCH = 4
SETTINGS = {"unpack": True, "split": "lines", "batch": BATCH}
STREAMED_OVER = 4 * 1024 * 1024
_MEMBERS = ("a.txt", "eu/b.txt")


def numbered(number: int, chance: random.Random) -> bytes:
    """One in three is zipped. One in a hundred is streamed, and has more parts than a sink may run ahead."""
    return parent(b"message %d" % number, chance, zipped=number % 3 == 2, large=number % 100 == 7)


def parent(label: bytes, chance: random.Random, *, zipped: bool = False, large: bool = False) -> bytes:
    """Each line begins with its own place, so no two parts are alike."""

    def text(member: int, of: int) -> bytes:
        count = 1400 // of if large else chance.randint(1, 3 * BATCH)
        noise = (chance.randbytes(3300 if large else chance.randrange(300)) for _ in range(count))
        lines = (b"%b.%d.%d %b\n" % (label, member, n, base64.b64encode(x)) for n, x in enumerate(noise, 1))
        return b"".join(lines)

    if not zipped:
        return text(0, of=1)
    archive = io.BytesIO()
    with ZipFile(archive, "w") as writer:
        for member, name in enumerate(_MEMBERS, 1):
            writer.writestr(ZipInfo(name), text(member, of=len(_MEMBERS)), ZIP_DEFLATED, 1)
    return archive.getvalue()


def is_zipped(body: bytes) -> bool:
    return body.startswith(b"PK")


def parts_in(body: bytes) -> dict[bytes, str]:
    """Each part in order, with what its identity adds to its parent's."""
    members = {"": body}
    if is_zipped(body):
        with ZipFile(io.BytesIO(body)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
    parts = {}
    for name, text in members.items():
        lines = text.splitlines(keepends=True)
        for first in range(0, len(lines), BATCH):
            parts[b"".join(lines[first : first + BATCH])] = f"#{name}#{first + 1}"
    return parts
