from types import SimpleNamespace

from hypothesis import given

from streams.kafka.backlog import Backlog
from tests.support.events import randoms


@given(randoms)
def test_batches_cover_every_offset_once_and_come_in_timestamp_order(rng):
    log = {partition: [] for partition in range(4)}
    for timestamp in range(300):
        records = log[rng.choices(range(4), [8, 3, 1, 0])[0]]
        offset = records[-1].offset + rng.choice([1, 1, 3]) if records else 0  # markers leave gaps
        records.append(SimpleNamespace(value=b"x", timestamp=timestamp, offset=offset))
    ends = {partition: records[-1].offset + 2 if records else 0 for partition, records in log.items()}
    backlog, done, taken = Backlog("t", records=25, size=1000), dict.fromkeys(log, 0), []
    for partition in log:
        backlog.place(partition, 0)
    while done != ends:
        behind = [partition for partition in log if log[partition]]
        if hungry := set(behind).intersection(backlog.wanted(behind)):
            partition, count = rng.choice(sorted(hungry)), rng.randint(1, 30)
            fetched, log[partition] = log[partition][:count], log[partition][count:]
            backlog.add(partition, fetched, fetched[-1].offset + 1 if log[partition] else ends[partition])
            continue
        batch = backlog.take(behind)
        assert 0 < len(batch.values) <= 25
        assert all(span.start == done[partition] for partition, span in batch.spans.items())
        assert all(
            offset in batch.spans[partition] for partition, offset in zip(batch.partitions, batch.offsets, strict=True)
        )
        done |= {partition: span.stop for partition, span in batch.spans.items()}
        taken += sorted(batch.timestamps)
    assert taken == list(range(300))


def test_a_batch_says_where_the_quiet_partitions_stand():
    backlog = Backlog("t", records=25, size=1000)
    backlog.place(0, 0)
    backlog.place(1, 7)
    assert not backlog.take([]).spans
    backlog.add(0, [SimpleNamespace(value=b"x", timestamp=0, offset=0)], 1)
    assert {number: (span.start, span.stop) for number, span in backlog.take([]).spans.items()} == {
        0: (0, 1),
        1: (7, 7),
    }
