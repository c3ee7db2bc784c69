"""One partition in memory."""

from bisect import bisect_left

from stream_bandit.events.records import PlainRecord


class Log:
    def __init__(self) -> None:
        self.records: list[PlainRecord] = []
        self.start = self.end = 0

    def read(self, offset: int, most: int) -> tuple[list[PlainRecord], int]:
        """The next records, and the position after them."""
        index = bisect_left(self.records, offset, key=lambda record: record.offset)
        records = self.records[index : index + most]
        return records, records[-1].offset + 1 if len(records) == most else self.end

    def trim(self, offset: int) -> None:
        self.start = max(self.start, offset)
        del self.records[: bisect_left(self.records, offset, key=lambda record: record.offset)]

    def compact(self) -> None:
        newest = {record.key: record.offset for record in self.records}
        self.records = [record for record in self.records if newest[record.key] == record.offset]
