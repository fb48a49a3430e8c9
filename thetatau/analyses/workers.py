"""The processes that share out many small fits when the user brings no executor."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any

from .._messages import require_count
from ..inference.runtime import available_cores

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


class InlineExecutor(Executor):
    """Runs each task at once, in the caller's thread."""

    def submit[R](self, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> Future[R]:
        future = Future[R]()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


@contextmanager
def default_executor(workers: int | None = None) -> Iterator[Executor]:
    """Single-threaded processes, by default one per core; for one worker, this process.

    Unlike the standard library's, they do not import the calling script again, so they work in
    Jupyter and without a `__main__` guard. An error or Ctrl-C ends them at once.
    """
    workers = available_cores() if workers is None else workers
    require_count("workers", workers)
    if workers == 1:
        yield InlineExecutor()
        return
    from joblib.externals.loky import ProcessPoolExecutor

    with ProcessPoolExecutor(workers, env=dict.fromkeys(_THREAD_LIMITS, "1")) as executor:
        try:
            yield executor
        except BaseException:
            executor.shutdown(kill_workers=True)
            raise
