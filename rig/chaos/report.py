"""What a run prints."""

from collections import Counter
from itertools import groupby, islice

from rig.chaos.run import Result

_ROW = "{:<40}{:>9}{:>11}{:>9}{:>7}{:>7}{:>8}{:>6}{:>12}{:>10}{:>8}  {}"
_EXAMPLES = 5

HEADING = _ROW.format(
    "scenario",
    "messages",
    "deliveries",
    "requests",
    "faults",
    "missed",
    "repeats",
    "most",
    "after crash",
    "slowest",
    "time",
    "",
)


def row(result: Result) -> str:
    lines = [
        _ROW.format(
            result.scenario,
            result.messages,
            result.deliveries,
            result.requests,
            result.landed.total(),
            result.missed,
            result.repeats,
            result.most_repeats,
            result.repeats_after_crashes,
            f"{result.slowest_recovery:.1f} s",
            f"{result.seconds:.0f} s",
            "FAILED" if result.violations else "ok",
        )
    ]
    for rule, group in groupby(result.violations, key=lambda violation: violation.rule):
        lines += [f"    {rule}: {violation.detail}" for violation in islice(group, _EXAMPLES)]
        if more := len(list(group)):
            lines.append(f"    {rule}: and {more} more")
    return "\n".join(lines)


def summary(results: list[Result], seconds: float) -> str:
    landed = sum((result.landed for result in results), Counter[str]())
    kinds = ", ".join(f"{name} {count}x" for name, count in sorted(landed.items()))
    return (
        f"\nFaults that found a request open: {kinds}\n\n"
        f"Brokers dropped {sum(result.dead_letters for result in results)} messages at their delivery limit. "
        f"The operator replayed {sum(result.rescues for result in results)} of them, and "
        f"was asked for {sum(result.retries for result in results)} retries.\n\n"
        f"{sum(result.messages for result in results):,} messages through {landed.total()} faults "
        f"in {seconds:.0f} s: {sum(len(result.violations) for result in results)} violations."
    )
