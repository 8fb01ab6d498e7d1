"""Workers of a Dask cluster: a local one, or one that is already running."""

import logging
import pickle
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import dask
import distributed
from distributed.comm.core import CommClosedError

from ...errors import ConfigError, PhoenixError, SourceError, TraceEvalsError
from ...privacy import quote
from ...version import VERSION
from ..fingerprints import own_digest
from ..plan import Plan
from ..report import RuleResults
from . import Answer, Item, Workers
from .bundle import pack, unpack, with_own_paths

_CONNECT_SECONDS = 10
_SECONDS_WITHOUT_WORKERS = 60
_POLL_SECONDS = 2
_CLIENT_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1TB"}
_LOCAL_SETTINGS = {
    **{f"distributed.{part}.http.routes": list[str]() for part in ("scheduler", "worker")},
    "distributed.worker.profile.enabled": False,
}
_opening = threading.Lock()


class _Upload(distributed.UploadFile):
    """Dask sends the file to each worker, those that join later too."""

    def teardown(self, worker: Any) -> None:
        Path(worker.local_directory, self.filename).unlink(missing_ok=True)


@dataclass(frozen=True, repr=False)
class _Call:
    """Dask logs a task's arguments when it fails. These may hold Phoenix's key, so they show nothing."""

    bundle: str
    task_and_item: bytes
    version: str
    code: str  # the digest that the results will be stored under


class _Cluster(Workers):
    def __init__(self, plan: Plan, client: Any, bundle: Path, *, remote: bool) -> None:
        self.plan, self.remote, self._client, self._bundle = plan, remote, client, bundle.name
        self._address = client.scheduler.address
        pack(plan, bundle, with_files=remote)
        with self._explained():
            client.register_plugin(_Upload(str(bundle), load=False), name=bundle.name)
        self.submit(_is_ready, None)()  # which also wakes a cluster that scales with its work
        self.count = max(sum(client.nthreads().values()), 1)

    def submit(self, task: Callable[[Plan, Item], Answer], item: Item) -> Callable[[], Answer]:
        call = _Call(self._bundle, pickle.dumps((task, item), pickle.HIGHEST_PROTOCOL), VERSION, own_digest())
        with self._explained():
            return partial(self._result, self._client.submit(_perform, call, pure=False))

    def received(self, report: RuleResults) -> RuleResults:
        report.errors = {rule: with_own_paths(error) for rule, error in report.errors.items()}
        return super().received(report)

    def _result(self, future: Any) -> Any:
        """Dask runs a killed worker's tasks again, and would wait for ever for a worker to run them on."""
        last_seen = time.monotonic()
        with self._explained():
            while not future.done():
                try:
                    future.exception(_POLL_SECONDS)
                except TimeoutError:
                    if self._client.nthreads():
                        last_seen = time.monotonic()
                    elif time.monotonic() - last_seen > _SECONDS_WITHOUT_WORKERS:
                        raise TraceEvalsError(f"the Dask scheduler at {self._address} has no workers") from None
            result = pickle.loads(future.result())
        if isinstance(result, TraceEvalsError):
            raise result
        return result

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except distributed.KilledWorker:
            raise TraceEvalsError("a task ended each Dask worker that ran it. Do they have enough memory?") from None
        except Exception as error:
            if isinstance(error, ImportError) or isinstance(error.__cause__, ImportError):
                raise TraceEvalsError(
                    f"the Dask scheduler and workers at {self._address} need phoenix-trace-evals[dask] installed "
                    f"({quote(error.__cause__ or error)})"
                ) from None
            if isinstance(error, CancelledError | CommClosedError) or self._client.status != "running":
                raise TraceEvalsError(f"lost the Dask scheduler at {self._address}") from None
            raise


@contextmanager
def connected(plan: Plan, workers: int | None, scheduler: str | None) -> Iterator[Workers]:
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        stack.enter_context(dask.config.set(_CLIENT_SETTINGS | ({} if scheduler else _LOCAL_SETTINGS)))
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        target = scheduler or stack.enter_context(_local(workers, folder))
        seconds = _CONNECT_SECONDS if scheduler else _SECONDS_WITHOUT_WORKERS
        try:
            client = distributed.Client(target, timeout=seconds, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, TypeError, RuntimeError, AssertionError) as error:
            cause = quote(error.__cause__ or error, 160)
            raise TraceEvalsError(f"cannot reach a Dask scheduler at {scheduler or 'localhost'} ({cause})") from None
        stack.callback(client.close)
        bundle = Path(folder, f"trace-evals-{uuid.uuid4().hex}.zip")
        stack.callback(_withdraw, client, bundle.name)
        yield _Cluster(plan, client, bundle, remote=bool(scheduler))


def _withdraw(client: Any, upload: str) -> None:
    with suppress(OSError, ValueError, RuntimeError):  # it was never sent, or the scheduler has gone
        if client.status == "running":
            client.unregister_worker_plugin(upload)


def _local(workers: int | None, folder: str) -> Any:
    """Whoever can connect to a scheduler can run code on it, so it has keys of its own, even on loopback."""
    return distributed.LocalCluster(  # type: ignore[no-untyped-call]
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=0,
        host="127.0.0.1",
        security=True,
        dashboard_address="127.0.0.1:0",  # Dask always opens this port. It serves nothing.
        scheduler_kwargs={"dashboard": False},
        local_directory=folder,
        silence_logs=logging.CRITICAL + 1,
    )


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs tracebacks for faults that it recovers from, or that are raised to us as well."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)


def _perform(call: _Call) -> bytes:
    """On a worker: the pickled result, or the error that the user is to see."""
    try:
        if call.version != VERSION:
            raise ConfigError(f"a Dask worker has phoenix-trace-evals {VERSION}, and this is {call.version}")
        if call.code != own_digest():
            raise ConfigError("a Dask worker has another build of phoenix-trace-evals, or other conventions installed")
        with _opening:
            plan, _files = _unpacked(call.bundle)
        task, item = pickle.loads(call.task_and_item)
        result: Any = task(plan, item)
    except TraceEvalsError as error:
        # A subclass may not survive pickling.
        kind = next(one for one in (SourceError, ConfigError, PhoenixError, TraceEvalsError) if isinstance(error, one))
        result = kind(with_own_paths(str(error)))
    return pickle.dumps(result, pickle.HIGHEST_PROTOCOL)


@lru_cache(maxsize=1)
def _unpacked(bundle: str) -> tuple[Plan, object]:
    return unpack(Path(distributed.get_worker().local_directory, bundle))


def _is_ready(plan: Plan, item: None) -> bool:
    return True
