"""A worker in a child process. It ends when its socket closes, so it never outlives its parent."""

import asyncio
import itertools
import os
import pickle
import shutil
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from typing import Any

from weblica.core.errors import InputError
from weblica.core.io.scratch import scratch_folder
from weblica.core.task import Task
from weblica.env.make import Options
from weblica.rollout.workers.worker import ENDING_S, Worker, WorkerLink, WorkerLost

_BUFFER_BYTES = 1 << 22


class ChildProcess(WorkerLink):
    """A link to a worker in a child process, which exchanges pickled messages with it over a socket."""

    def __init__(self, cores: int) -> None:
        super().__init__(cores)
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._process: asyncio.subprocess.Process | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._held = ExitStack()
        self._scratch = str(self._held.enter_context(scratch_folder()))
        """The folder for the child's temporary files, which it cannot remove itself if it is killed."""

    async def start(self) -> None:
        near, far = socket.socketpair()
        with far:
            reader, self._writer = await asyncio.open_connection(sock=near, limit=_BUFFER_BYTES)
            self._reading = asyncio.create_task(self._read(reader))
            # A session of its own keeps Ctrl-C from it: the parent decides what is ended, and when.
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__, self._scratch, *sys.path),
                stdin=far.fileno(),
                env=os.environ | {"TMPDIR": self._scratch},
                start_new_session=True,
            )

    async def localize(self, task: Task, options: Options) -> tuple[Task, Options]:
        for tool in options.get("tools", ()):
            if not isinstance(tool, str) and not _can_travel(tool):
                raise InputError(
                    f"A worker process cannot import the tool {getattr(tool, '__name__', tool)}. "
                    "Define it at the top level of a module other than the script, or give workers=0."
                )
        return task, options

    async def end(self) -> None:
        if self._writer:
            self._writer.close()
        if self._process:
            try:
                await asyncio.wait_for(self._process.wait(), ENDING_S)
            except TimeoutError:
                self._process.kill()
                await self._process.wait()
            await self._reading
        await asyncio.to_thread(self._held.close)

    async def _ask(self, name: str, *arguments: Any) -> Any:
        assert self._writer
        number = next(self._numbers)
        self._calls[number] = asyncio.get_running_loop().create_future()
        try:
            _write(self._writer, (number, name, *arguments))
            return await self._calls[number]
        finally:
            del self._calls[number]

    def _abandon(self) -> None:
        if self._process and not self._reading.done():
            with suppress(ProcessLookupError):
                self._process.kill()

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            async for number, result in _messages(reader):
                call = self._calls.get(number)
                if call and not call.done():
                    call.set_result(result)
        finally:
            self.alive = False
            for call in self._calls.values():
                if not call.done():
                    call.set_exception(WorkerLost())


def _can_travel(value: object) -> bool:
    try:
        return b"__main__" not in pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False


def _write(writer: asyncio.StreamWriter, message: object) -> None:
    if not writer.is_closing():
        content = pickle.dumps(message)
        writer.write(len(content).to_bytes(8) + content)


async def _messages(reader: asyncio.StreamReader) -> AsyncIterator[Any]:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            size = int.from_bytes(await reader.readexactly(8))
            yield pickle.loads(await reader.readexactly(size))


async def _serve(scratch: str) -> None:
    """The child's main loop: handles calls from the socket on its standard input, until that closes."""
    parent = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # or a child that inherits it would hide this process's death
    reader, writer = await asyncio.open_connection(sock=parent, limit=_BUFFER_BYTES)
    worker = Worker()
    working: set[asyncio.Task[None]] = set()

    async def handle(number: int, name: str, *arguments: Any) -> None:
        _write(writer, (number, await worker.handle(name, *arguments)))

    async for message in _messages(reader):
        task = asyncio.create_task(handle(*message))
        working.add(task)
        task.add_done_callback(working.discard)
    for task in working:
        task.cancel()
    await asyncio.gather(*working, return_exceptions=True)
    await worker.end()
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    sys.path += sys.argv[2:]  # the parent's, for the tools that it names
    asyncio.run(_serve(sys.argv[1]))
