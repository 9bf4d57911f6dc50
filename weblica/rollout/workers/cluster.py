"""Workers as Ray actors, one for each CPU. Ray places them, and they end with the process that made them."""

import asyncio
import hashlib
import logging
import os
import socket
from collections import defaultdict
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayActorError, RayError

from weblica.core.errors import EnvError, InputError
from weblica.core.io.files import read_bytes, read_json, user_folder, write_whole
from weblica.core.io.scratch import scratch_folder
from weblica.core.task import SnapshotRef, Task
from weblica.env.make import Options, grows_snapshots, task_config
from weblica.rollout.workers.worker import ENDING_S, Worker, WorkerLink, WorkerLost
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.growth.merge import abandoned_spools
from weblica.snapshots.growth.spool import adopt
from weblica.snapshots.library import library

PART_BYTES = 32 << 20
SENDING_S = 1800
_CONNECT_S = 5
_CALLS_AT_ONCE = 10_000  # the link's queues are what bounds them


class NodeWorker(Worker):
    """A worker on a Ray node. It shares no files with its caller, so snapshots are sent into the node's library."""

    def __init__(self) -> None:
        super().__init__()
        self._claimed = ExitStack()

    async def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    async def has(self, digest: str) -> bool:
        return library.library_path(digest).is_file()

    async def keep(self, name: str, parts: Sequence[Awaitable[bytes]]) -> None:
        with library.scratch() as folder:
            path = folder / "sent.wacz"
            with path.open("wb") as file:
                for part in parts:
                    await asyncio.to_thread(file.write, await part)
            await asyncio.to_thread(library.take, path, name)

    async def claim_spools(self, digest: str) -> list[Path]:
        """Locks the node's spools for this snapshot that nobody uses: its own after `end`, and those of lost workers."""
        return [spool.folder for spool in abandoned_spools(library.library_path(digest), self._claimed)]

    async def pack(self, folder: Path) -> list[Any]:
        return await asyncio.to_thread(lambda: [ray.put(part) for part in _packed(folder)])

    async def remove(self, folder: Path) -> None:
        Spool(folder).remove()

    async def keep_authority(self, pem: bytes) -> Path:
        path = user_folder() / "authorities" / f"{hashlib.sha256(pem).hexdigest()}.pem"
        path.parent.mkdir(exist_ok=True)
        if not path.exists():
            write_whole(path, pem)
        return path


class Cluster:
    """A Ray cluster that this process has joined. With `ours`, Weblica joined it, and must leave it too."""

    def __init__(self, ours: bool) -> None:
        self._ours = ours
        self.actors: Any = ray.remote(NodeWorker).options(
            num_cpus=1, max_concurrency=_CALLS_AT_ONCE, scheduling_strategy="SPREAD"
        )
        self.cpus = int(ray.cluster_resources().get("CPU", 0))
        self.sending = defaultdict[tuple[str, str], asyncio.Lock](asyncio.Lock)
        self.sent: set[tuple[str, str]] = set()
        """The snapshots that nodes are known to have. Like `sending`, it is by node and digest."""

    @classmethod
    def join(cls, address: str) -> Self:
        """Joins the cluster at `address`. A process that is in a cluster already stays in that one."""
        if ray.is_initialized():
            return cls(ours=False)
        _check_address(address)
        try:
            ray.init(address, logging_level=logging.ERROR)
        except (OSError, RuntimeError, ValueError, ImportError) as error:
            ray.shutdown()
            raise InputError(
                f"Cannot join the Ray cluster at {address} ({str(error).partition(chr(10))[0]}). "
                "Make this machine one of its nodes, with `ray start --address ADDRESS --num-cpus 0`."
            ) from None
        return cls(ours=True)

    def leave(self) -> None:
        if self._ours:
            ray.shutdown()


class Actor(WorkerLink):
    """A link to a worker that is a Ray actor."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cores=1)
        self._cluster = cluster
        self._node = ""
        self._growing: dict[str, Path] = {}
        """By digest, the caller's file of each snapshot that the worker may have added visits to."""
        self._actor: Any = cluster.actors.remote()

    async def localize(self, task: Task, options: Options) -> tuple[Task, Options]:
        if "miss_log" in options:
            raise InputError("miss_log would be written on the nodes. Leave it out, or leave out Ray.")
        channel = task_config(task, options).channel
        options = options.copy()
        if channel.snapshot:
            await self._send(channel.snapshot, channel.digest)
            if grows_snapshots(options):
                self._growing[channel.digest] = channel.snapshot.resolve()
            task = task.model_copy(update={"snapshot": SnapshotRef(path=Path(channel.digest), digest=channel.digest)})
        if isinstance(state := options.get("storage_state"), str | Path):
            options["storage_state"] = read_json(state, "storage state")
        if ca := options.get("ca"):
            options["ca"] = await self.call(SENDING_S, "keep_authority", read_bytes(ca, "certificate", PART_BYTES))
        return task, options

    async def end(self) -> None:
        if self._node:  # or else it may still be waiting for a CPU
            try:
                await self.call(SENDING_S if self._growing else ENDING_S, "end")
                await self._fetch_growth()
            except EnvError as error:
                if self._growing:
                    remedy = "They stay on its node until a job on that snapshot ends there."
                    logging.getLogger(__name__).warning(
                        "Warning: a worker's new visits were not fetched. %s %s", error, remedy
                    )
        self._abandon()

    async def _fetch_growth(self) -> None:
        """Moves the worker's spools beside their snapshots, where the collector merges them."""
        for digest, snapshot in self._growing.items():
            for folder in await self.call(SENDING_S, "claim_spools", digest):
                with scratch_folder(snapshot.parent) as scratch:
                    (spool := scratch / "spool").mkdir(mode=0o700)
                    for part in await self.call(SENDING_S, "pack", folder):
                        await asyncio.to_thread(_unpack, await part, spool)
                    adopt(spool, snapshot)
                await self.call(ENDING_S, "remove", folder)

    async def _send(self, path: Path, digest: str) -> None:
        key = self._node, digest
        async with self._cluster.sending[key]:
            if key not in self._cluster.sent and not await self.call(SENDING_S, "has", digest):
                await self.call(SENDING_S, "keep", library.name_of(path), await asyncio.to_thread(_put, path))
            self._cluster.sent.add(key)

    async def _ask(self, name: str, *arguments: Any) -> Any:
        try:
            self._node = self._node or await self._actor.node.remote()
            return await self._actor.handle.remote(name, *arguments)
        except RayError as error:
            if isinstance(error, RayActorError) and error.actor_init_failed:
                cause = str(error).strip().splitlines()[-1]
                raise EnvError(f"A node cannot run Weblica ({cause}). Install the same version on all nodes.") from None
            raise WorkerLost from None

    def _abandon(self) -> None:
        ray.kill(self._actor)


def _put(path: Path) -> list[Any]:
    with path.open("rb") as file:
        return [ray.put(part) for part in iter(partial(file.read, PART_BYTES), b"")]


def _packed(folder: Path) -> Iterator[dict[Path, bytes]]:
    """The folder's files by their relative paths, in parts."""
    part: dict[Path, bytes] = {}
    size = 0
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            part[path.relative_to(folder)] = content = path.read_bytes()
            if (size := size + len(content)) > PART_BYTES:
                yield part
                part, size = {}, 0
    yield part


def _unpack(part: dict[Path, bytes], folder: Path) -> None:
    for name, content in part.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def _check_address(address: str) -> None:
    """Refuses a bad address. Ray would try a dead one for minutes, and start a cluster of its own for some others."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.hostname or not parts.port or parts.scheme not in ("", "ray"):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _CONNECT_S).close()
    except ValueError:
        raise InputError(f"{address!r} is no Ray address. Give HOST:PORT, ray://HOST:PORT or auto.") from None
    except OSError:
        raise InputError(f"No Ray cluster answers at {address}. Start one with `ray start --head`.") from None
