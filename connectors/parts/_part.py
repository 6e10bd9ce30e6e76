"""What a message is taken apart into."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Part:
    member: str
    """The member's path inside the archive, with nested archives joined by "/". Empty if there is no archive.
    """
    first: int
    """The number of its first record within the member, from 1. A whole member is one record."""
    count: int
    body: bytes = field(repr=False)
    content_type: str
