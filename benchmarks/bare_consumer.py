"""A STOMP consumer that only acknowledges. It shows how fast the broker can go."""

import re
import socket
import time

from benchmarks.feeds import Feed
from benchmarks.tally import BenchmarkError
from rig.waiting import TIMEOUT

_ACK_HEADER = re.compile(rb"\nack:([^\n]*)\n")
_LONGEST_ACK_HEADER = 200


def bare_rate(feed: Feed, count: int, in_flight: int) -> float:
    """Messages a second, from the first one until the broker has confirmed the last acknowledgement."""
    feed.produce(range(count))
    host, port = feed.source["brokers"][0].split(":")
    with socket.create_connection((host, int(port)), TIMEOUT) as broker:
        broker.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        broker.sendall(b"CONNECT\naccept-version:1.2\nhost:/\nlogin:guest\npasscode:guest\n\n\0")
        _receive(broker)
        subscribe = b"SUBSCRIBE\nid:bare\nack:client-individual\ndestination:%b\nprefetch-count:%d\n\n\0"
        broker.sendall(subscribe % (feed.source["queue"].encode(), in_flight))
        left, rest, began = count, b"", 0.0
        while left:
            *found, rest = _ACK_HEADER.split(rest[-_LONGEST_ACK_HEADER:] + _receive(broker))
            began = began or time.monotonic()
            broker.sendall(b"".join(b"ACK\nid:%b\n\n\0" % token for token in found[1::2]))
            left -= len(found) // 2
        broker.sendall(b"DISCONNECT\nreceipt:done\n\n\0")
        while b"RECEIPT" not in rest:
            rest += _receive(broker)
        seconds = time.monotonic() - began
    if left := feed.unsettled():
        raise BenchmarkError(f"the bare consumer left {left} messages at the broker")
    return count / seconds


def _receive(broker: socket.socket) -> bytes:
    if data := broker.recv(1024 * 1024):
        return data
    raise BenchmarkError("the broker hung up on the bare consumer")
