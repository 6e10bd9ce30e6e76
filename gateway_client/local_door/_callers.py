"""Who is calling, and what they may do."""

import hashlib
import hmac
import math
import time

from gateway_client.config import SettingError
from gateway_client.local_door._rejection import RejectionError
from gateway_client.local_door._settings import Credential
from gateway_client.local_door._watched import Watched


class Rate:
    """A token bucket that holds one second's worth."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._capacity = self._level = max(1.0, per_second)
        self._filled_at = time.monotonic()

    def spend(self) -> float:
        """Takes a token and returns 0, or returns the seconds until one is available."""
        now = time.monotonic()
        self._level = min(self._capacity, self._level + (now - self._filled_at) * self._per_second)
        self._filled_at = now
        if self._level < 1:
            return (1 - self._level) / self._per_second
        self._level -= 1
        return 0


class Caller:
    def __init__(self, credential: Credential) -> None:
        self.name = credential.name
        self._credential = credential
        self._rate = Rate(credential.rate) if credential.rate else None
        path = credential.token_file
        self._digest = Watched(path, self._read_digest).get if path else self._read_digest

    def holds(self, digest: bytes) -> bool:
        return hmac.compare_digest(self._digest(), digest)

    def _read_digest(self) -> bytes:
        return hashlib.sha256((self._credential.secret("token") or "").encode()).digest()

    def require_flow(self, flow: str) -> None:
        if self._credential.flows is not None and flow not in self._credential.flows:
            raise RejectionError(
                403,
                f"The credential {self.name!r} may not post to the flow {flow!r}. "
                "Add the flow to its flows in the door's config.",
            )

    def spend_rate(self) -> None:
        if self._rate and (wait := self._rate.spend()):
            raise RejectionError(
                429,
                f"The credential {self.name!r} is over its rate of {self._credential.rate:g} a second. "
                "Wait, or raise its rate in the door's config.",
                {"Retry-After": str(math.ceil(wait))},
            )


class UndecidedError(RejectionError):
    """A token file cannot be read. Its path is for the door's log, and not for an unknown caller."""

    def __init__(self, trouble: str) -> None:
        super().__init__(503, "The door cannot read one of its token files. Its log says which.")
        self.trouble = trouble


def identify(callers: list[Caller], authorization: str) -> Caller:
    scheme, _, token = authorization.partition(" ")
    presented = token.encode("latin-1").strip()
    if scheme.lower() != "bearer" or not presented:
        raise _unauthorized('No bearer token was presented. Send "Authorization: Bearer TOKEN".')
    # Digests are compared, so that not even a token's length shows in the timing.
    digest = hashlib.sha256(presented).digest()
    found = trouble = None
    for caller in callers:
        try:
            if caller.holds(digest):
                found = caller
        except SettingError as error:
            trouble = error.at(f"credential {caller.name!r}")
    if found:
        return found
    # A 401 stops a connector, so it is given only when every credential could be ruled out.
    if trouble:
        raise UndecidedError(trouble)
    raise _unauthorized("The token is unknown. Use one from [[credentials]] in the door's config.")


def _unauthorized(reason: str) -> RejectionError:
    return RejectionError(401, reason, {"WWW-Authenticate": "Bearer"})
