from confluent_kafka import Message

from duecast.streams.merge import InputRecord, PartitionBuffer, TimeMerge


def merge_of(drawn, repaid, at_end=(True, True), patience=0, amended=()):
    merge = TimeMerge(patience, *(PartitionBuffer(list) for _ in range(4)))
    buffers, all_days = (
        (merge.transactions, merge.repayments, merge.amendments),
        (drawn, repaid, amended),
    )
    for buffer, days, ended, name in zip(buffers, all_days, (*at_end, True), "tra", strict=False):
        buffer.records.extend(
            InputRecord(day, f"{name}{day}", Message(offset=n)) for n, day in enumerate(days)
        )
        buffer.at_end, buffer.fetched_to = ended, len(days)
    return merge


def taken(merge, limit=99, now=0):
    return " ".join(entry.event for entry in merge.take(limit, now))


def test_events_come_in_time_order_with_transactions_first():
    assert taken(merge_of([1, 3, 5], [2, 3, 9])) == "t1 r2 t3 r3 t5 r9"


def test_amendments_take_their_place_and_are_waited_for():
    assert taken(merge_of([1, 3], [3, 4], amended=[2, 3, 9])) == "t1 a2 t3 a3 r3 r4 a9"
    assert taken(merge_of([1, 3], [3, 4], (True, True, False))) == ""
    assert taken(merge_of([1], [], (False, True), amended=[5])) == "t1"


def test_transactions_wait_for_repayments_that_are_not_fetched_yet():
    assert taken(merge_of([1, 5, 9], [2, 3], at_end=(True, False))) == "t1 r2"


def test_one_far_off_time_does_not_let_the_other_topic_run_ahead():
    assert taken(merge_of([1, 900, 3, 5], [2, 4, 6])) == "t1 r2 t900 t3 r4 t5 r6"


def test_a_replay_waits_a_moment_for_an_empty_topic():
    merge = merge_of([1, 2], [], patience=1)
    assert [taken(merge, now=now) for now in (10, 10.5, 11)] == ["", "", "t1 t2"]


def test_the_position_stays_before_what_is_not_handed_on():
    merge = merge_of([1, 3], [2, 4])
    taken(merge, limit=3)
    assert (merge.transactions.position, merge.repayments.position) == (2, 1)


def test_a_lane_decodes_late_and_never_passes_an_event_that_was_not_taken():
    decoded = []

    def decode(messages):
        decoded.extend(messages)
        return [
            InputRecord(m.offset(), str(m.offset()), m) for m in messages if m.value() != b"bad"
        ]

    merge = TimeMerge(0, *(PartitionBuffer(decode) for _ in range(4)))
    merge.amendments.at_end = True
    buffer, values = merge.transactions, [b"bad"] * 100 + [b"good"] * 900
    buffer.add([Message(offset=n, value=value) for n, value in enumerate(values)])
    buffer.fetched_to, buffer.at_end, merge.repayments.at_end = 1000, True, True
    assert (buffer.position, buffer.idle) == (0, False)
    assert taken(merge, 2) == "100 101"
    assert buffer.position == 102
    assert len(decoded) < 200
    assert len(merge.take(5000, 0)) == 898
    assert (buffer.position, buffer.idle, buffer.size) == (1000, True, 0)
