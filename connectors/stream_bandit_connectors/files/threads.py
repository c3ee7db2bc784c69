"""Work that is done before it is asked for. Arrow and the kernels need no interpreter's lock."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager

_MAKERS = 2


def ahead[T](items: Iterator[T], depth: int = 1) -> Generator[T]:
    """The same items, of which a thread fetches up to `depth` in advance. None is not one."""
    with _pool(1) as thread:
        coming = deque(thread.submit(next, items, None) for _ in range(depth))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item


def results[T](tasks: Iterator[Callable[[], T]]) -> Generator[T]:
    """Run the tasks side by side. Results and errors come in their turn."""
    with _pool(_MAKERS) as threads, closing(ahead(map(threads.submit, tasks), _MAKERS)) as begun:
        yield from map(Future.result, begun)


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
