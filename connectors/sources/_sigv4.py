"""AWS Signature Version 4, for S3. AWS's small signing library needs Python 3.12."""

import hmac
import time
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

_ALGORITHM = "AWS4-HMAC-SHA256"


class Signer(NamedTuple):
    key_id: str
    secret: str
    region: str

    def headers(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes, now: float
    ) -> dict[str, str]:
        """The given headers plus the signature's. `target` must be encoded, with its query sorted."""
        moment, digest = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now)), sha256(body).hexdigest()
        given = {name.lower(): value for name, value in headers.items()}
        signed = dict(sorted({**given, "x-amz-content-sha256": digest, "x-amz-date": moment}.items()))
        names, lines = ";".join(signed), "".join(f"{name}:{value}\n" for name, value in signed.items())
        path, _, query = target.partition("?")
        canonical = "\n".join((method, path, query, lines, names, digest))

        scope = f"{moment[:8]}/{self.region}/s3/aws4_request"
        statement = "\n".join((_ALGORITHM, moment, scope, sha256(canonical.encode()).hexdigest()))
        signature = hmac.digest(_key(self.secret, scope), statement.encode(), "sha256").hex()
        credential = f"Credential={self.key_id}/{scope}, SignedHeaders={names}, Signature={signature}"
        return signed | {"authorization": f"{_ALGORITHM} {credential}"}


@lru_cache(maxsize=4)
def _key(secret: str, scope: str) -> bytes:
    key = f"AWS4{secret}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key
