"""What a case found, and the file that keeps it."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from pydantic import TypeAdapter, ValidationError

from benchmarks.tally import BenchmarkError


@dataclass(frozen=True)
class Run:
    rate: float
    """Messages a second, from the first request until the last is accepted and the source is empty."""
    seconds_to_first: float
    seconds_to_last: float
    cpu_per_message: float
    peak_memory: int
    throttled_share: float


@dataclass(frozen=True)
class Series:
    """One contender's runs of the same work."""

    work: str
    count: int
    contender: str
    runs: list[Run] = field(default_factory=list)

    def median(self, measure: str) -> float:
        return float(median(getattr(run, measure) for run in self.runs))

    @property
    def rate_range(self) -> tuple[float, float]:
        rates = [run.rate for run in self.runs]
        return min(rates), max(rates)


@dataclass(frozen=True)
class Verdict:
    measure: str
    figure: str
    target: str = ""
    met: bool | None = None
    """None where there is no target, or no figure."""


@dataclass(frozen=True)
class Result:
    title: str
    setting: str
    """The machine, the day and the commit."""
    versions: dict[str, str]
    series: list[Series]
    verdicts: list[Verdict]
    notes: list[str]


Results = dict[str, Result]
_FORMAT = TypeAdapter(Results)


def load(file: Path) -> Results:
    try:
        return _FORMAT.validate_json(file.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValidationError) as error:
        raise BenchmarkError(f"cannot read results from {file}: give another --results.\n{error}") from None


def save(file: Path, name: str, result: Result) -> None:
    """Replace this case's result, and keep the others."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f"{file.name}.draft")
    draft.write_bytes(_FORMAT.dump_json(load(file) | {name: result}, indent=1))
    draft.replace(file)
