"""One task over many items: in this process, in several, or on a Dask cluster."""

import multiprocessing
import os
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, as_completed
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypeVar

from pebble import ProcessExpired, ProcessPool
from threadpoolctl import threadpool_limits

from hypnod.errors import HypnodError, option
from hypnod.extras import import_extra

Item = TypeVar("Item")
Value = TypeVar("Value")

VERSION = version("hypnod")
ATTEMPTS = 3
CONNECT_S = 10
FIRST_WORKER_S = 120


@dataclass(frozen=True, slots=True)
class Workers:
    """Where tasks run.

    A task and its items must be picklable, and a task may run more than once.
    """

    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.scheduler and self.jobs > 1:
            raise HypnodError(f"give {option('jobs')} or {option('scheduler')}, not both")

    def map(self, task: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
        """The values in the order of the items. The first failure is raised."""
        values = {}
        for index, result in self.as_finished(task, items):
            if isinstance(result, HypnodError):
                raise result
            values[index] = result
        return [values[index] for index in range(len(items))]

    def as_finished(
        self, task: Callable[[Item], Value], items: Sequence[Item]
    ) -> Iterator[tuple[int, Value | HypnodError]]:
        """Each item's index with its value, or with its failure, which stops no other item."""
        if self.scheduler and items:
            return _on_cluster(task, items, self.scheduler)
        if self.jobs > 1 and len(items) > 1:
            return _in_processes(task, items, self.jobs)
        return ((index, _attempt(task, item)) for index, item in enumerate(items))


SERIAL = Workers()


def _attempt(task: Callable[[Item], Value], item: Item) -> Value | HypnodError:
    try:
        # The order of a threaded sum depends on the cores, and results must not.
        with threadpool_limits(1):
            return task(item)
    except (HypnodError, OSError) as error:
        return HypnodError(str(error))


class WorkerLostError(HypnodError):
    def __init__(self) -> None:
        super().__init__("a task ended each worker that took it, perhaps for lack of memory")


def _in_processes(
    task: Callable[[Item], Value], items: Sequence[Item], jobs: int
) -> Iterator[tuple[int, Value | HypnodError]]:
    # A fork would inherit the locks of torch's and OpenMP's threads without the threads.
    spawn: Any = multiprocessing.get_context("spawn")
    # Unlike the standard library's pool, Pebble's fails only the task whose process died.
    pool: Any = ProcessPool(min(jobs, len(items)), initializer=_end_with_parent, context=spawn)
    left = list(range(len(items)))
    try:
        for _ in range(ATTEMPTS):
            pending = {pool.schedule(_attempt, [task, items[index]]): index for index in left}
            left = []
            for future in as_completed(pending):
                index = pending.pop(future)
                if isinstance(future.exception(), ProcessExpired):
                    left.append(index)
                else:
                    yield index, future.result()
        yield from ((index, WorkerLostError()) for index in left)
    finally:
        pool.stop()
        pool.join()


def _end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _on_cluster(
    task: Callable[[Item], Value], items: Sequence[Item], address: str
) -> Iterator[tuple[int, Value | HypnodError]]:
    distributed = import_extra("distributed", "dask", "a cluster")
    try:
        client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HypnodError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_S)
        except TimeoutError:
            raise HypnodError(f"the Dask scheduler at {address} has no workers") from None
        _check_versions(client)
        # Tasks are sent as bytes, so that the scheduler neither searches them for Dask keys nor
        # imports torch to unpickle them.
        pending = {
            client.submit(_attempt_pickled, pickle.dumps((task, item)), pure=False): index
            for index, item in enumerate(items)
        }
        for future in distributed.as_completed(pending, loop=client.loop):
            index = pending.pop(future)
            try:
                result = future.result()
            except distributed.KilledWorker:
                result = WorkerLostError()
            except CancelledError:
                raise HypnodError(f"lost the Dask scheduler at {address}") from None
            future.release()
            yield index, result


def _attempt_pickled(job: bytes) -> object:
    return _attempt(*pickle.loads(job))


def _check_versions(client: Any) -> None:
    # A worker that is dying at this moment answers with an OSError, and is no reason to stop.
    answers = client.run(version, "hypnod", on_error="return")
    for worker, answer in answers.items():
        if answer != VERSION and not isinstance(answer, OSError):
            raise HypnodError(f"the Dask worker at {worker} needs hypnod {VERSION} installed")
