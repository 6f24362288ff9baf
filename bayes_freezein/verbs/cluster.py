"""Independent tasks, run here or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from itertools import islice
from typing import Any

from bayes_freezein.cache.folder import cache_folder, enable_cache
from bayes_freezein.errors import InputError, InterruptedJobError

CONNECT_SECONDS = 10
WORKER_SECONDS = 3600
BACKLOG = 256
"""Tasks sent beyond those that the workers can start. An adaptive cluster grows with the work that it sees waiting."""


def run_tasks[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], scheduler: str | None
) -> Iterator[tuple[Task, Result]]:
    """Each task with its result, as they finish. `scheduler` is a Dask address, or None to run them here."""
    if scheduler is None or not tasks:
        yield from ((task, function(task)) for task in tasks)
        return
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError('--scheduler needs Dask; install this package with the "dask" extra.') from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        waiting, running, sent = iter(tasks), as_completed(loop=client.loop), dict[Any, Task]()

        def top_up() -> None:
            room = 2 * sum(client.nthreads().values()) + BACKLOG - len(sent)
            for task in islice(waiting, max(room, 0)):
                future = client.submit(_on_worker, function, task, cache_folder() is not None, pure=False)
                sent[future] = task
                running.add(future)

        try:
            top_up()  # first, because an adaptive cluster starts no worker until it has work
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
            for future in running:
                yield sent.pop(future), future.result()
                top_up()
        except (KilledWorker, OSError, CancelledError) as error:
            raise InterruptedJobError(f"the cluster failed ({error}); run again to resume.") from None


def _on_worker[Task, Result](function: Callable[[Task], Result], task: Task, with_cache: bool) -> Result:
    """A worker keeps its programs in a cache of its own if the command does, so a new one need not compile them."""
    if with_cache:
        enable_cache()
    return function(task)
