import json
from datetime import UTC, datetime

from connectors.operate.inspecting.trend import SAMPLES, Trend
from connectors.runtime.snapshot import SinkStatus, Snapshot, State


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


def test_each_sink_has_its_own_past_from_the_history_and_from_snapshots(tmp_path):
    def line(at, sink):
        moment = datetime.fromtimestamp(at, UTC).isoformat()
        return json.dumps({"event": "delivered", "time": moment, "sink": sink, "seq": 0}) + "\n"

    (tmp_path / "history.jsonl").write_text(line(980, "erp") + line(985, "erp") + line(986, "audit"))
    trend = Trend.recalled(tmp_path, 1000)
    for now, count in ((1000, 7), (1010, 10)):
        audit = SinkStatus(name="audit", type="door", state=State.FLOWING, delivered=count, waiting=4)
        trend.add(Snapshot(name="orders", state=State.FLOWING, delivered=count, sinks=[audit]), now)

    assert [point.per_minute for point in trend.points()] == [12, 0, 18]
    assert [point.per_minute for point in trend.sinks["audit"].points()] == [6, 0, 18]
    assert trend.sinks["audit"].points()[-1].backlog == 4


def test_it_keeps_an_hour_and_thins_it_evenly_up_to_the_newest():
    trend = trend_of(range(1000))
    assert len(trend.points()) == SAMPLES - 1
    thinned = trend.points(30)
    assert (len(thinned), thinned[-1].backlog, {point.per_minute for point in thinned}) == (29, 999, {6})
