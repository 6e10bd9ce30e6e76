"""What the tests of the operator's commands share."""

import json

from rig.waiting import wait_until

NEVER_BY_ITSELF = {"retry_initial": "1h", "retry_max": "1h"}


def status_of(daemon):
    result = daemon.command("status", "--json")
    assert result.stdout, result.stderr
    return json.loads(result.stdout)[0], result.returncode


def state_becomes(daemon, state):
    def reached():
        status, code = status_of(daemon)
        return (status, code) if status["state"] == state else None

    return wait_until(reached, f"the state to be {state}")


def done(daemon, verb, *arguments, **options):
    """The output of a command that must succeed."""
    result = daemon.command(verb, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def parked(daemon, *arguments):
    return json.loads(done(daemon, "parked list", "--json", *arguments))


def refusing(*bodies, status=422):
    return lambda request: status if request.body in bodies else 202
