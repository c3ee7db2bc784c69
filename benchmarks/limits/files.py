"""A whole process that only imports what no command can do without, and reads the given files."""

import os
import sys


def read(name: str) -> None:
    if name.endswith(".parquet"):
        import pyarrow.parquet

        batches = pyarrow.parquet.ParquetFile(name).iter_batches()
    elif name.endswith(".csv"):
        import pyarrow.csv

        batches = pyarrow.csv.open_csv(name)
    else:  # Arrow parses JSON more slowly than we do, so only the bytes are read
        import pyarrow

        stream = pyarrow.input_stream(name)
        batches = iter(lambda: stream.read(1 << 20), b"")
    for _ in batches:
        pass


if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import gc

    gc.disable()
    import numba  # noqa: F401

    for each in sys.argv[1:]:
        read(each)
    os._exit(0)
