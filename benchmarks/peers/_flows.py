"""Node-RED's flows. Reading, posting and deleting are stock nodes.

Its core has no directory poller, window or STOMP subscription, so function nodes supply those.
"""

import json
from typing import Any

from benchmarks.senders import TOKEN, Job

Node = dict[str, Any]

_WINDOW = """
const fs = global.get('fs'), state = context.get('state') || {todo: [], busy: 0};
context.set('state', state);
if (msg.filename) state.busy--;
if (!state.todo.length && !state.busy)
  state.todo = fs.readdirSync(job.path).map(name => job.path + '/' + name)
    .map(path => [fs.statSync(path).mtimeMs, path]).sort((a, b) => b[0] - a[0]);
for (; state.busy < job.window && state.todo.length; state.busy++)
  node.send({filename: state.todo.pop()[1]}, false);
"""
_SUBSCRIBE = """
const connectHeaders = {host: '/', login: 'guest', passcode: 'guest'};
global.get('stompit').connect({host: job.host, port: job.port, connectHeaders}, (error, client) => {
  if (error) return node.error(error.message);
  flow.set('client', client);
  client.on('error', error => node.error(error.message));
  client.getTransportSocket().setNoDelay(true);
  const subscription = {destination: job.queue, ack: 'client-individual', 'prefetch-count': job.window};
  client.subscribe(subscription, (error, message) => {
    if (error) return node.error(error.message);
    const parts = [];
    message.on('data', part => parts.push(part));
    message.on('end', () => node.send({payload: Buffer.concat(parts), stomp: message.headers}, false));
  });
});
"""
_PREPARE = """
msg.headers = {'content-type': 'application/octet-stream', authorization: 'Bearer ' + job.token};
return msg;
"""
# The door accepts everything in the cases that Node-RED runs, so it is spared a copy to retry with.
_ACCEPTED = "if (msg.statusCode === 200) return msg; node.error('The door answered ' + msg.statusCode);"


def flow(job: Job) -> list[Node]:
    url = f"{job.door_url}/queues/orders"
    return [
        {"id": "tab", "type": "tab", "label": "peer"},
        *(_directory(job) if job.source["type"] == "file" else _queue(job)),
        _node("prepare", "function", "post", func=_script(_PREPARE, token=TOKEN)),
        _node("post", "http request", "accepted", method="POST", url=url, ret="txt", persist=True),
        _node("accepted", "function", "settle", func=_ACCEPTED),
    ]


def _directory(job: Job) -> list[Node]:
    named_by_message = {"filename": "filename", "filenameType": "msg"}
    window = _script(_WINDOW, path=job.source["path"], window=job.in_flight)
    return [
        _node("tick", "inject", "window", props=[], repeat="1", once=True, onceDelay=0.01),
        _node("window", "function", "read", func=window),
        _node("read", "file in", "prepare", format="", sendError=False, encoding="none", **named_by_message),
        _node("settle", "file", "window", overwriteFile="delete", **named_by_message),
    ]


def _queue(job: Job) -> list[Node]:
    host, port = job.source["brokers"][0].split(":")
    subscribe = _script(
        _SUBSCRIBE, host=host, port=int(port), queue=job.source["queue"], window=job.in_flight
    )
    leave = "flow.get('client')?.destroy();"
    return [
        _node("subscribe", "function", "prepare", func="", initialize=subscribe, finalize=leave),
        _node("settle", "function", func="flow.get('client').ack({headers: msg.stomp});"),
    ]


def _node(name: str, kind: str, *then: str, **settings: Any) -> Node:
    return {"id": name, "type": kind, "z": "tab", "outputs": 1, "wires": [then], **settings}


def _script(code: str, **job: object) -> str:
    """The values are literals, since Node-RED's `env.get` would cost time at every message."""
    return f"const job = {json.dumps(job)};{code}"
