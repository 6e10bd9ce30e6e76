"""What a message is taken apart into."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Part:
    member: str
    """Its path inside the archive, nested ones joined by "/". Empty if the parent is no archive."""
    first: int
    """The number of its first record within the member, from 1. A whole member is one record."""
    count: int
    body: bytes = field(repr=False)
    content_type: str
