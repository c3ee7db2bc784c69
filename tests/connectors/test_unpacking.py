"""Fetched batches give the records that kafka-python's own unpacking gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder

from stream_bandit_connectors.kafka.unpacking import BatchedRecords

FIELD = st.none() | st.binary(max_size=200)
HEADERS = st.lists(st.tuples(st.text(max_size=5), FIELD), max_size=2)
# The gap before an offset, as compaction leaves, then the timestamp, key, value and headers.
RECORD = st.tuples(st.integers(1, 200), st.integers(0, 2**62), FIELD, FIELD, HEADERS)
BATCHES = st.lists(st.lists(RECORD, min_size=1, max_size=5), min_size=1, max_size=4)
PLAIN = [(1, 5, b"key", b"value", [("name", b"text")])] * 3


def log_of(batches, codec=0):
    log, base = bytearray(), 0
    for records in batches:
        builder, offset = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 2**20), -1
        for gap, *record in records:
            builder.append(offset := offset + gap, *record)
        log += base.to_bytes(8) + builder.build()[8:]
        base += offset + 1
    return log


def read(kind, log, start=0, at_a_time=100, **options):
    part, records = kind(start, TopicPartition("t", 0), MemoryRecords(bytes(log)), **options), []
    while part:
        records += (taken := part.take(at_a_time))
        assert not (part and taken) or part.next_fetch_offset == taken[-1].offset + 1
    fields = [(r.offset, r.timestamp, r.key, r.value, list(r.headers)) for r in records]
    return fields, part.next_fetch_offset


@settings(deadline=None, derandomize=True)
@given(BATCHES, st.integers(0, 4), st.integers(0, 600), st.integers(1, 8))
def test_records_and_position_are_the_librarys(batches, codec, start, at_a_time):
    asked = log_of(batches, codec), start, at_a_time
    assert read(BatchedRecords, *asked) == read(Fetcher.PartitionRecords, *asked)


def test_the_brokers_time_replaces_the_producers():
    log = log_of([[(1, 5, None, b"", []), (1, 9, None, b"", [])]])
    log[22] |= DefaultRecordBatchBuilder.TIMESTAMP_TYPE_MASK
    assert [each[1] for each in read(BatchedRecords, log, check_crcs=False)[0]] == [9, 9]


def test_a_header_name_that_is_not_utf8_does_not_stop_the_stream():
    log = log_of([PLAIN]).replace(b"name", b"n\xffme")
    assert [each[3] for each in read(BatchedRecords, log, check_crcs=False)[0]] == [b"value"] * 3


def test_records_before_a_corrupt_batch_are_given_and_the_position_stays_there():
    log = bytes(log_of([PLAIN, PLAIN])[:-1]) + b"?"
    part = BatchedRecords(0, TopicPartition("t", 0), MemoryRecords(log))
    assert len(part.take(100)) == 3
    with pytest.raises(CorruptRecordError):
        part.take(100)
    assert part.next_fetch_offset == 3
    assert (part.take(100), bool(part), part.next_fetch_offset) == ([], False, 3)


@pytest.mark.parametrize("byte", [0, 1, 0x7E, 0xFF])
def test_a_malformed_batch_is_refused_or_read_as_the_library_reads_it(byte):
    refused = 0
    for at in range(57, len(log_of([PLAIN]))):  # from the count of records on
        log = log_of([PLAIN])
        log[at] = byte
        try:
            records, _ = read(BatchedRecords, log, check_crcs=False)
        except CorruptRecordError:
            refused += 1
        else:
            if byte < 0x80 and all(0 <= each[0] < 3 for each in records) and len(records) == 3:
                assert records == read(Fetcher.PartitionRecords, log, check_crcs=False)[0]
    assert refused > 10
