"""A small cache for what the console remembers between requests, bounded by count and by idle time."""

import secrets
import time
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    def __init__(self, *, most: int, lifetime: float) -> None:
        self._most = most
        self._lifetime = lifetime
        self._kept: dict[str, tuple[float, T]] = {}

    def add(self, value: T) -> str:
        """Stores a value under a new key that cannot be guessed, and returns the key."""
        self.put(key := secrets.token_urlsafe(24), value)
        return key

    def put(self, key: str, value: T) -> None:
        self._kept.pop(key, None)
        self._kept[key] = time.monotonic(), value
        self._forget_old()

    def get(self, key: str) -> T | None:
        """Looks a value up, and restarts its lifetime."""
        if (value := self.pop(key)) is not None:
            self._kept[key] = time.monotonic(), value
        return value

    def pop(self, key: str) -> T | None:
        self._forget_old()
        return self._kept.pop(key)[1] if key in self._kept else None

    def _forget_old(self) -> None:
        for key, (used_at, _) in list(self._kept.items()):
            if len(self._kept) <= self._most and time.monotonic() - used_at < self._lifetime:
                break
            del self._kept[key]
