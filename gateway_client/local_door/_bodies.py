"""What a flow makes of one body: whether it parses, passes the rules and the filter, and its dedup key."""

import hashlib
import json
from typing import Any, NamedTuple, NoReturn

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError
from jmespath.exceptions import ArityError, UnknownFunctionError
from jmespath.parser import ParsedResult

from gateway_client.local_door._flows import Flow
from gateway_client.local_door._rejection import RejectionError

_NO_VALUE = object()
"""Stands for a body that is not JSON, and for an expression that cannot be applied to a body."""


class Verdict(NamedTuple):
    wanted: bool
    dedup_key: bytes | None


def judge(flow: Flow, body: bytearray, content_type: str, identity: str | None) -> Verdict:
    document = _document(flow, body, content_type)
    if document is _NO_VALUE and (flow.rules or flow.filter):
        raise RejectionError(422, "The flow's validate and filter read JSON, and the body is not JSON.")
    for rule in flow.rules:
        if _is_false(_evaluate(rule.expression, document)):
            raise RejectionError(422, rule.message)
    if flow.filter:
        result = _evaluate(flow.filter, document)
        # Dropping a message that the filter never judged would lose it.
        if result is _NO_VALUE:
            raise RejectionError(
                422, f"The filter {flow.filter.expression!r} met a value of a type that it cannot take."
            )
        if _is_false(result):
            return Verdict(wanted=False, dedup_key=None)
    return Verdict(wanted=True, dedup_key=_dedup_key(flow, document, identity))


def _document(flow: Flow, body: bytearray, content_type: str) -> Any:
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type.endswith(("/xml", "+xml")):
        _check_xml(body)
        return _NO_VALUE
    declared = media_type.endswith(("/json", "+json"))
    # Brokers often carry JSON with no content type, so a flow that reads JSON tries any body.
    if not (declared or flow.rules or flow.filter or isinstance(flow.dedup_key, ParsedResult)):
        return _NO_VALUE
    try:
        # Not orjson: it rounds long integers, and two ids would become one dedup key.
        return json.loads(body, parse_constant=_no_constant)
    except (ValueError, RecursionError) as error:
        if declared:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise RejectionError(400, f"The body is sent as JSON but does not parse: {cause}.") from None
        return _NO_VALUE


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _check_xml(body: bytearray) -> None:
    parser = DefusedXMLParser(target=object())  # A target without methods builds no tree.
    try:
        parser.feed(body)
        parser.close()
    except DefusedXmlException:
        raise RejectionError(400, "The body is XML that declares entities. Send it without them.") from None
    except (ParseError, ValueError, LookupError) as error:
        raise RejectionError(400, f"The body is sent as XML but does not parse: {error!s:.200}.") from None


def _evaluate(expression: ParsedResult, document: Any) -> Any:
    if document is _NO_VALUE:
        return _NO_VALUE
    try:
        return expression.search(document)
    except (UnknownFunctionError, ArityError) as error:
        raise RejectionError(
            503, f"The flow is broken: {expression.expression!r}: {error}. Correct it in the flow's file."
        ) from None
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        return _NO_VALUE


def _is_false(value: Any) -> bool:
    """False by JMESPath's rules, in which 0 is true."""
    return value is _NO_VALUE or value is None or value is False or value in ("", [], {})


def _dedup_key(flow: Flow, document: Any, identity: str | None) -> bytes | None:
    if flow.dedup_key is None:
        return None
    value = identity if isinstance(flow.dedup_key, str) else _evaluate(flow.dedup_key, document)
    # A key that is wholly or partly missing would make different messages look like duplicates.
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    if _is_false(value) or any(part is None for part in parts):
        return None
    declared = flow.dedup_key if isinstance(flow.dedup_key, str) else flow.dedup_key.expression
    try:
        return hashlib.sha256(json.dumps([declared, value], sort_keys=True).encode()).digest()
    except RecursionError:
        return None
