"""Replays side by side: on this machine's cores, or on a Dask cluster."""

import concurrent.futures as futures
import contextlib
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tqdm import tqdm

from conformal_ros.errors import InputError
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.runs.job import Replay, replay

Result = Findings | str  # or why the replay failed


class ClusterLostError(InputError):
    """The Dask scheduler has gone, so no further job can run."""

    def __init__(self) -> None:
        super().__init__("the Dask scheduler was lost; restart it, or run without --scheduler")


class Workers:
    """Runs jobs on an executor that `start` gives, or else in this process."""

    def __init__(self, start: Callable[[], futures.Executor] | None = None) -> None:
        self._start, self._executor = start, start() if start else None

    def as_completed(self, jobs: Sequence[Replay]) -> Iterator[tuple[int, Result]]:
        """The index and result of each job. A failure costs only its own job.

        Raises `ClusterLostError` once the results that did arrive have been given.
        """
        if self._executor is None:
            yield from enumerate(map(_attempt, jobs))
            return
        index_of, lost = {self._submit(job): i for i, job in enumerate(jobs)}, []
        for future in futures.as_completed(index_of):
            i = index_of[future]
            if future.cancelled():  # as Dask does to every job when it loses its scheduler
                continue
            if isinstance(future.exception(), futures.BrokenExecutor):
                lost.append(i)
            else:
                yield i, _result(jobs[i], future)
        if any(future.cancelled() for future in index_of):
            raise ClusterLostError
        # One crash fails every job in the pool. Retry them singly, so only the faulty one fails.
        for i in sorted(lost):
            yield i, _result(jobs[i], self._submit(jobs[i]))

    def run(self, jobs: Sequence[Replay]) -> list[Result]:
        """The results in the order of the jobs."""
        quiet = None if len(jobs) > 1 else True
        done = tqdm(
            self.as_completed(jobs), total=len(jobs), unit=" replays", leave=False, disable=quiet
        )
        results: dict[int, Result] = {}
        try:
            for i, result in done:
                results[i] = result
        except ClusterLostError as error:
            return [results.get(i, f"{job.source.path}: {error}") for i, job in enumerate(jobs)]
        return [results[i] for i in range(len(jobs))]

    def _submit(self, job: Replay) -> "futures.Future[Result]":
        assert self._start
        assert self._executor
        try:
            return self._executor.submit(_attempt, job)
        except futures.BrokenExecutor:
            self._executor = self._start()
            return self._executor.submit(_attempt, job)


@contextlib.contextmanager
def open_workers(
    jobs: int, cores: int | None = None, scheduler: str | None = None
) -> Iterator[Workers]:
    """Workers for up to `jobs` at a time: the cluster at `scheduler`, or `cores` processes."""
    processes = min(jobs, cores or os.cpu_count() or 1)
    if scheduler:
        with _cluster(scheduler) as executor:
            yield Workers(lambda: executor)
    elif processes == 1:
        yield Workers()
    else:
        context = multiprocessing.get_context("spawn")
        ignore_ctrl_c = (signal.SIGINT, signal.SIG_IGN)
        options = processes, context, signal.signal, ignore_ctrl_c
        with contextlib.ExitStack() as pools:
            try:
                yield Workers(lambda: pools.enter_context(futures.ProcessPoolExecutor(*options)))
            except BaseException:
                for process in multiprocessing.active_children():
                    process.terminate()
                raise


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[futures.Executor]:
    try:
        from distributed import Client
        from distributed.cfexecutor import ClientExecutor
    except ImportError as error:
        raise InputError("--scheduler needs Dask: install the extra [dask]") from error
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: no Dask scheduler answers: {error}") from error

    class Executor(ClientExecutor):
        def submit(self, *args: Any, **kwargs: Any) -> Any:
            if client.status != "running":
                raise ClusterLostError
            return super().submit(*args, **kwargs)

    with client:
        yield Executor(client, pure=False)


def _result(job: Replay, future: "futures.Future[Result]") -> Result:
    error = future.exception()
    return f"{job.source.path}: its worker failed: {error!r}" if error else future.result()


def _attempt(job: Replay) -> Result:
    try:
        return replay(job)
    except InputError as error:
        named = str(error).startswith(str(job.source.path))
        return str(error) if named else f"{job.source.path}: {error}"
    except PermissionError as error:
        return f"{error.filename}: {error.strerror}"
    except MemoryError:
        return f"{job.source.path}: ran out of memory; split the recording, or lower --jobs"
