"""A whole process that only imports what no command can do without, and reads the given files."""

import gc
import os
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module


def opened(name: str) -> Iterable[object]:
    import pyarrow as pa

    if name.endswith(".parquet"):
        return import_module("pyarrow.parquet").ParquetFile(name).iter_batches()
    if name.endswith(".csv"):
        csv = import_module("pyarrow.csv")
        with open(name) as file:
            columns = file.readline().strip().split(",")
        types = {each: pa.string() if each == "id" else pa.float64() for each in columns}
        return csv.open_csv(name, convert_options=csv.ConvertOptions(column_types=types))
    # Arrow parses JSON more slowly than we do, so only the bytes are read.
    stream = pa.input_stream(name)
    return iter(lambda: stream.read(1 << 20), b"")


if __name__ == "__main__":
    gc.disable()
    readers = [opened(name) for name in sys.argv[1:]]
    reading = ThreadPoolExecutor(1).submit(lambda: sum(1 for each in readers for _ in each))
    import_module("numba")
    os._exit(0 if reading.result() else 1)
