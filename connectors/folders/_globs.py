"""Whether two sets of globs can match the same name, found by running the globs together as automata."""

import re
import sys
from collections import deque
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import product
from typing import NamedTuple

_TOKEN = re.compile(r"\[!?+\]?+[^\]]*\]|.", re.DOTALL)
_MOST_STATES = 20_000


class Selection(NamedTuple):
    """The names that match a glob in `include`, and none in `exclude`."""

    include: Sequence[str]
    exclude: Sequence[str] = ()


def tokens(glob: str) -> list[str]:
    """Splits a glob into tokens: each is a star, or matches one character."""
    return _TOKEN.findall(glob)


def common_name(one: Selection, other: Selection) -> str | None:
    """A name that is in both, if there is any."""
    exclude = (*one.exclude, *other.exclude)
    for wanted in product(one.include, other.include):
        # Each glob multiplies the states, so add an exclusion only once it has ruled out a candidate.
        unwanted: list[str] = []
        while name := _shortest(wanted, unwanted):
            spoiler = next((glob for glob in exclude if fnmatchcase(name, glob)), None)
            if spoiler is None or spoiler in unwanted:
                return name
            unwanted.append(spoiler)
    return None


class _Automaton:
    """Matches one glob. A state is the set of positions in the glob that the characters so far can reach."""

    def __init__(self, glob: str) -> None:
        self._tokens = tokens(glob)
        self.start = self._past_stars([0])

    def step(self, state: frozenset[int], char: str) -> frozenset[int]:
        return self._past_stars(
            position + (token != "*")
            for position, token in enumerate(self._tokens)
            if position in state and fnmatchcase(char, token)
        )

    def accepts(self, state: frozenset[int]) -> bool:
        return len(self._tokens) in state

    def _past_stars(self, positions: Iterable[int]) -> frozenset[int]:
        reached = set(positions)
        for position, token in enumerate(self._tokens):
            if token == "*" and position in reached:
                reached.add(position + 1)
        return frozenset(reached)


def _shortest(wanted: Sequence[str], unwanted: Sequence[str]) -> str | None:
    """The shortest name that matches all of `wanted` and none of `unwanted`.

    If the search grows too large, it errs towards reporting a clash, with a name that may be unwanted.
    """
    automata = [_Automaton(glob) for glob in (*wanted, *unwanted)]
    goal = [True] * len(wanted) + [False] * len(unwanted)
    alphabet = _alphabet([*wanted, *unwanted])
    queue = deque([("", tuple(automaton.start for automaton in automata))])
    seen: set[tuple[frozenset[int], ...]] = set()
    while queue:
        name, states = queue.popleft()
        if name and list(map(_Automaton.accepts, automata, states)) == goal:
            return name
        if len(seen) > _MOST_STATES:
            return _shortest(wanted, []) if unwanted else wanted[0]
        for char in alphabet:
            after = tuple(each.step(state, char) for each, state in zip(automata, states, strict=True))
            if all(after[: len(wanted)]) and after not in seen:
                seen.add(after)
                queue.append((name + char, after))
    return None


def _alphabet(globs: Sequence[str]) -> list[str]:
    """One character from each class that these globs tell apart. Prefers letters, for readable names."""
    parts = {token for glob in globs for token in tokens(glob)}
    codes = {ord(char) + step for char in "".join(parts) + "/" for step in (-1, 0, 1)}
    chars = {chr(code) for code in codes if 0 < code <= sys.maxunicode}
    if "/" not in parts:
        chars.remove("/")  # Only a glob with a slash can match one.
    kinds: dict[tuple[bool, ...], str] = {}
    for char in ["x", *sorted(chars, key=lambda char: (not char.isalnum(), char))]:
        kinds.setdefault(tuple(fnmatchcase(char, token) for token in parts), char)
    return list(kinds.values())
