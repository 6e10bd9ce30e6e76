"""Carries an operator's request to a replica on any machine, as a row that it finds at its next renewal."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any, NamedTuple

from connectors.runtime.cluster.database import Database
from connectors.runtime.cluster.membership import Membership
from connectors.runtime.errors import ExitCode, ExitError

_BEGIN_WITHIN = 4.0
"""A request that waits longer is void, so that an operator who has given up does not find it done later."""
_POLL = 0.05

_POST = f"""
    INSERT INTO requests (replica, action, arguments, body, expires_at)
    SELECT id, $2, $3, $4, clock_timestamp() + interval '{_BEGIN_WITHIN} s' FROM replicas WHERE id = $1
    FOR KEY SHARE RETURNING id
"""
_BEGIN = """
    UPDATE requests SET is_begun = true WHERE replica = $1 AND NOT is_begun AND expires_at > now()
    RETURNING id, action, arguments, body
"""


class Request(NamedTuple):
    id: int
    action: str
    arguments: dict[str, Any]


class NotBegunError(Exception):
    """The replica has not seen the request, and never will. Another may be asked."""


async def ask(db: Database, replica: str, action: str, deadline: float, **arguments: Any) -> dict[str, Any]:
    body = arguments.pop("body", None)
    if not (posted := await db.rows_soon(_POST, replica, action, json.dumps(arguments), body)):
        raise NotBegunError
    request_id, give_up_at, is_begun = posted[0][0], time.monotonic() + deadline, False
    query = "SELECT is_begun, expires_at < now(), answer FROM requests WHERE id = $1"
    withdraw = "DELETE FROM requests WHERE id = $1 AND NOT is_begun RETURNING id"
    try:
        while time.monotonic() < give_up_at and (rows := await db.rows_soon(query, request_id)):
            is_begun, has_expired, answer = rows[0]
            if answer:
                return dict(json.loads(answer))
            if has_expired and await db.rows_soon(withdraw, request_id):
                break
            await asyncio.sleep(_POLL)
    finally:
        with suppress(ExitError):  # At the latest, the row is deleted with its replica.
            await db.rows_soon("DELETE FROM requests WHERE id = $1", request_id)
    if not is_begun:
        raise NotBegunError
    raise ExitError(
        ExitCode.TRY_LATER,
        "The replica began that, but gave no answer. See what was done before you try again.",
    )


async def begin(member: Membership) -> list[Request]:
    return [
        Request(id, action, json.loads(arguments) | ({} if body is None else {"body": body}))
        for id, action, arguments, body in sorted(await member.db.rows_soon(_BEGIN, member.id))
    ]


async def answer(member: Membership, request: Request, result: dict[str, Any]) -> None:
    statement = "UPDATE requests SET answer = $2, body = NULL WHERE id = $1"
    await member.db.rows_soon(statement, request.id, json.dumps(result))
