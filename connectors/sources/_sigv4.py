"""AWS Signature Version 4, for a GET from S3 with no query. AWS's small signing library needs Python 3.12."""

import hmac
import time
from hashlib import sha256

import httpx

_ALGORITHM = "AWS4-HMAC-SHA256"
_NO_BODY = sha256().hexdigest()


def sign(request: httpx.Request, key_id: str, secret: str, region: str, now: float) -> None:
    """Signs the headers that it has so far."""
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
    request.headers.update({"x-amz-content-sha256": _NO_BODY, "x-amz-date": moment})
    headers = dict(sorted(request.headers.items()))
    names, lines = ";".join(headers), "".join(f"{name}:{value}\n" for name, value in headers.items())
    canonical = "\n".join(("GET", request.url.raw_path.decode(), "", lines, names, _NO_BODY))

    scope = f"{moment[:8]}/{region}/s3/aws4_request"
    statement = "\n".join((_ALGORITHM, moment, scope, sha256(canonical.encode()).hexdigest()))
    signature = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), statement):
        signature = hmac.digest(signature, part.encode(), "sha256")
    request.headers["Authorization"] = (
        f"{_ALGORITHM} Credential={key_id}/{scope}, SignedHeaders={names}, Signature={signature.hex()}"
    )
