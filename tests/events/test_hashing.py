import random

import numpy as np

from stream_bandit.events.hashing import Texts, hashes


def test_ids_in_one_buffer_hash_as_the_library_hashes_them():
    draw = random.Random(0)
    ids = [draw.randbytes(size) for size in [*range(300), 1000] * 10]
    ids += [byte * size for byte in (b"\0", b"\xff") for size in range(130)]
    sizes = np.array(list(map(len, ids)), np.int32)
    ends = np.cumsum(sizes, dtype=np.int32)
    texts = Texts(b"".join(ids), ends - sizes, ends)
    assert list(texts) == ids
    for found, expected in zip(hashes(texts), hashes(ids), strict=True):
        assert np.array_equal(found, expected)


def test_no_ids_have_no_hashes():
    none = np.empty(0, np.int32)
    assert [len(each) for each in hashes(Texts(b"", none, none))] == [0, 0]
