"""Both transports read any reply alike: however it is framed, wherever it is split, and if it ends early."""

import asyncio
import random
import ssl
from contextlib import suppress

import httpx
import pytest

from gateway_client import KeepAliveTransport
from gateway_client._httpx import HttpxTransport
from gateway_client._transport import BrokenError, Request
from rig.ports import HOST
from rig.scripted_door import HangUp, Reply, Silence

pytestmark = pytest.mark.anyio


def random_reply(chance):
    """Its bytes, whether the server closes after them, and what a client should make of it."""
    status = chance.choice([200, 201, 202, 204, 304, 400, 422, 500, 503])
    body = b"" if status in (204, 304) else chance.randbytes(chance.choice([0, 1, 30, 3000]))
    framing = "none" if status in (204, 304) else chance.choice(["length", "chunked", "until closed"])
    eol = chance.choice([b"\r\n", b"\r\n", b"\n"])
    version = b"1.0" if framing != "chunked" and chance.random() < 0.2 else b"1.1"
    lines = [b"HTTP/%b %d%b" % (version, status, chance.choice([b" OK", b" ", b"", b" Tr\xe8s bien"]))]
    lines += [b"X-%d: caf\xe9 %d" % (n, n) for n in range(chance.choice([0, 2, 120]))]
    lines += [chance.choice([b"Retry-After: 7", b"retry-after:7  "])]
    wire = body
    if framing == "length":
        lines.append(b"Content-Length: %d" % len(body))
    elif framing == "chunked":
        lines.append(b"Transfer-Encoding: chunked")
        size = chance.randrange(1, 2000)
        pieces = [body[start : start + size] for start in range(0, len(body), size)]
        wire = b"".join(b"%x%b\r\n%b\r\n" % (len(p), chance.choice([b"", b";a=b"]), p) for p in pieces)
        wire += b"0\r\n" + chance.choice([b"", b"X-Trailer: 1\r\n"]) + b"\r\n"
    interim = [b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 Early Hints\r\nRetry-After: 1\r\n\r\n"]
    head = b"".join(chance.choices(interim, k=chance.choice([0, 0, 1, 3]))) + eol.join([*lines, b"", b""])
    whole = head + wire
    if chance.random() < 0.7:
        return whole, framing == "until closed" or version == b"1.0", (status, "7", body, True)
    end = chance.randrange(len(whole))
    if end < len(head):
        return whole[:end], True, None
    if framing == "until closed":
        return whole[:end], True, (status, "7", body[: end - len(head)], True)
    return whole[:end], True, (status, "7", None, False)


async def outcome(transport, request):
    try:
        reply = await transport.round_trip(request, 20)
    except BrokenError:
        return None
    return reply.status, reply.header(b"retry-after"), reply.body if reply.complete else None, reply.complete


@pytest.mark.parametrize("seed", range(4))
async def test_any_reply_is_read_alike(seed):
    chance, script, closed = random.Random(seed), {}, asyncio.Event()

    async def serve(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while await reader.readuntil(b"\r\n\r\nbody"):
                for piece in script["pieces"]:
                    writer.write(piece)
                    await asyncio.sleep(0)
                    await asyncio.sleep(0)
                if script["closes"]:
                    writer.close()
                    await writer.wait_closed()
                    closed.set()
                    return
        writer.close()
        closed.set()

    transports = KeepAliveTransport(), HttpxTransport(ssl.create_default_context, None)
    async with await asyncio.start_server(serve, HOST) as server:
        request = Request.to("POST", f"http://{HOST}:{server.sockets[0].getsockname()[1]}/", {}, b"body")
        for _ in range(100):
            wire, script["closes"], expected = random_reply(chance)
            cuts = sorted(chance.choices(range(len(wire) + 1), k=chance.choice([0, 1, 5, 40])))
            script["pieces"] = [wire[a:b] for a, b in zip([0, *cuts], [*cuts, len(wire)], strict=True)]
            for transport in transports:
                closed.clear()
                assert await outcome(transport, request) == expected, (transport, wire[:300], cuts)
                if script["closes"]:
                    await closed.wait()
        for transport in transports:
            await transport.aclose()


async def test_it_serves_as_an_httpx_transport(door):
    async def streamed():
        yield b"a"
        yield b"b"

    door.answer(Reply(201, b'{"id": 7}', {"X-Kind": "order"}), 202, HangUp(), Silence())
    async with httpx.AsyncClient(transport=KeepAliveTransport(), base_url=door.url) as client:
        response = await client.put("/a b", params={"q": "1&2"}, content=b"x", headers={"X-API-Key": "k"})
        assert (response.status_code, response.json(), response.headers["x-kind"]) == (
            201,
            {"id": 7},
            "order",
        )
        assert (await client.post("/", content=streamed())).status_code == 202
        with pytest.raises(httpx.ReadError):
            await client.post("/")
        with pytest.raises(httpx.ReadTimeout):
            await client.post("/", timeout=0.1)
        assert (await client.head("/")).status_code == 200
        with pytest.raises(httpx.LocalProtocolError):
            await client.post("/", headers={"X-A": "1\r\nX-B: 2"})
        door.stop()
        with pytest.raises(httpx.ConnectError):
            await client.get("/")

    first, second = door.posts[:2]
    assert (first.method, first.path, b"\nX-API-Key: k\r" in first.head) == ("PUT", "/a%20b?q=1%262", True)
    assert (second.body, second.connection) == (b"ab", first.connection)
