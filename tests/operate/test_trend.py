from connectors.operate.trend import SAMPLES, Trend
from connectors.runtime.snapshot import Snapshot, State


def trend_of(counts):
    """One count for every ten seconds. None is a daemon that does not answer."""
    trend = Trend()
    for number, count in enumerate(counts):
        state = State.NOT_RESPONDING if count is None else State.FLOWING
        trend.add(Snapshot.model_construct(state=state, delivered=count or 0, backlog=number), 10.0 * number)
    return trend


def test_throughput_goes_on_through_a_silence_and_a_restart():
    trend = trend_of([500, 510, None, 530, 5])
    assert [point.per_minute for point in trend.points()] == [60, 0, 120, 30]
    assert trend.per_minute == 52.5


def test_it_keeps_an_hour_and_thins_it_evenly_up_to_the_newest():
    trend = trend_of(range(1000))
    assert len(trend.points()) == SAMPLES - 1
    thinned = trend.points(30)
    assert (len(thinned), thinned[-1].backlog, {point.per_minute for point in thinned}) == (29, 999, {6})
