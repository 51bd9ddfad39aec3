"""Replays side by side: on this machine's cores, or on a Dask cluster."""

import concurrent.futures as futures
import contextlib
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence

from tqdm import tqdm

from conformal_ros.errors import InputError
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.runs.job import Replay, replay

Result = Findings | str  # or why the replay failed
Submit = Callable[[Replay], "futures.Future[Result]"]
_LOST = "the Dask scheduler was lost; restart it, or run without --scheduler"


class Workers:
    """Runs jobs wherever `submit` sends them, or else in this process."""

    def __init__(self, submit: Submit | None = None) -> None:
        self._submit = submit

    def as_completed(self, jobs: Sequence[Replay]) -> Iterator[tuple[int, Result]]:
        """The index and result of each job. Raises only for a lost scheduler, and then last."""
        if self._submit is None:
            yield from enumerate(map(_attempt, jobs))
            return
        index_of = {self._submit(job): i for i, job in enumerate(jobs)}
        for future in futures.as_completed(index_of):
            if future.cancelled():  # as Dask does to every job when it loses its scheduler
                continue
            job = jobs[i := index_of[future]]
            # One crash fails every job in the pool. Retried singly, only the faulty one fails.
            crashed = isinstance(future.exception(), futures.BrokenExecutor)
            yield i, _result(job, self._submit(job) if crashed else future)
        if any(future.cancelled() for future in index_of):
            raise InputError(_LOST)

    def run(self, jobs: Sequence[Replay]) -> list[Result]:
        """The results in the order of the jobs."""
        results: list[Result] = [f"{job.source.path}: {_LOST}" for job in jobs]
        done, quiet = self.as_completed(jobs), None if len(jobs) > 1 else True
        with contextlib.suppress(InputError):
            for i, result in tqdm(done, total=len(jobs), leave=False, disable=quiet):
                results[i] = result
        return results


@contextlib.contextmanager
def open_workers(
    jobs: int, cores: int | None = None, scheduler: str | None = None
) -> Iterator[Workers]:
    """Workers for up to `jobs` at a time: the cluster at `scheduler`, or `cores` processes."""
    processes = min(jobs, cores or os.cpu_count() or 1)
    with _cluster(scheduler) if scheduler else _local(processes) as submit:
        yield Workers(submit if scheduler or processes > 1 else None)


@contextlib.contextmanager
def _local(processes: int) -> Iterator[Submit]:
    ignore_ctrl_c = signal.signal, (signal.SIGINT, signal.SIG_IGN)
    options = processes, multiprocessing.get_context("spawn"), *ignore_ctrl_c
    pool: futures.Executor | None = None

    def submit(job: Replay) -> "futures.Future[Result]":
        nonlocal pool
        if pool:
            with contextlib.suppress(futures.BrokenExecutor):
                return pool.submit(_attempt, job)
        pool = pools.enter_context(futures.ProcessPoolExecutor(*options))
        return pool.submit(_attempt, job)

    with contextlib.ExitStack() as pools:
        try:
            yield submit
        except BaseException:
            for process in multiprocessing.active_children() if pool else ():
                process.terminate()
            raise


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[Submit]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask: install the extra [dask]") from error
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: no Dask scheduler answers: {error}") from error
    executor: futures.Executor = client.get_executor(pure=False)

    def submit(job: Replay) -> "futures.Future[Result]":
        if client.status != "running":
            raise InputError(_LOST)
        return executor.submit(_attempt, job)

    with client:
        yield submit


def _result(job: Replay, future: "futures.Future[Result]") -> Result:
    error = future.exception()
    return f"{job.source.path}: its worker failed: {error!r}" if error else future.result()


def _attempt(job: Replay) -> Result:
    try:
        return replay(job)
    except InputError as error:
        named = str(error).startswith(tuple(str(each.path) for each in (job.source, *job.later)))
        return str(error) if named else f"{job.source.path}: {error}"
    except PermissionError as error:
        return f"{error.filename}: {error.strerror}"
    except MemoryError:
        return f"{job.source.path}: ran out of memory; split the recording, or lower --jobs"
