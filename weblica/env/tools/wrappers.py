"""Any environment, with tools. A reply that calls one gets its output, and the environment takes no step."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from weblica.cache.proxy.protocol import Report
from weblica.core.actions import Action, Say, parse_reply
from weblica.core.errors import ActionError, EnvError, WeblicaError
from weblica.core.observation import Observation
from weblica.core.step_info import StepInfo, Transition
from weblica.env.session import StepResult
from weblica.env.text.base import TextEnv, TextTransition, Wrapper
from weblica.env.tools.toolbox import Toolbox, ToolOptions, make_toolbox
from weblica.env.web.env import AsyncWebEnv


class ToolEnv(Wrapper):
    """A text environment with tools. After the last use, every reply goes to `inner`."""

    def __init__(self, inner: TextEnv, toolbox: Toolbox) -> None:
        super().__init__(inner)
        self._toolbox = toolbox
        self.max_turns += toolbox.max_uses

    def begin(self) -> tuple[str, dict[str, Any]]:
        text, info = self.inner.reset()
        self._fenced_python = "```python" not in text  # or else such a block is the answer
        return f"{text}\n\n{self._toolbox.begin()}", {**info, **self._toolbox.counts}

    def respond(self, reply: str) -> TextTransition:
        if call := self._toolbox.find_call(reply, self._fenced_python, on_page=False):
            output, reward, used = self._toolbox.use(call, reply)
            return output, reward, False, False, dict(used)
        text, reward, terminated, truncated, info = self.inner.step(reply)
        return text, reward, terminated, truncated, {**info, **self._toolbox.counts}

    def close(self) -> None:
        try:
            self._toolbox.close()
        finally:
            super().close()


def with_tools(env: TextEnv, options: ToolOptions) -> TextEnv:
    return ToolEnv(env, toolbox) if (toolbox := make_toolbox(options)) else env


class ToolWebEnv(AsyncWebEnv):
    """A web environment with tools, whose `step` also takes a reply as text.

    Each observation has `tools`, and the one after a call has `tool_output`.
    """

    def __init__(self, toolbox: Toolbox, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._toolbox = toolbox

    async def reset(self, *, seed: int | None = None) -> tuple[Observation, StepInfo]:
        seen, info = await super().reset(seed=seed)
        self._ended = True  # unless the tools start
        self._manual = await asyncio.to_thread(self._toolbox.begin)
        self._ended = False
        return replace(seen, tools=self._manual), info | self._toolbox.counts

    async def step(self, action: str | Action | Mapping[str, Any]) -> Transition:
        self._sent = {}
        reply = _reply_in(action)
        if reply is not None and self._last and not self._ended and (call := self._toolbox.find_call(reply)):
            seen = replace(self._last, tools=self._manual)
            info = self._info(StepResult(self._last, Report(), None))
            try:
                output, reward, used = await asyncio.to_thread(self._toolbox.use, call, reply)
            except EnvError as error:
                self._ended = True
                return seen, 0.0, False, True, info | self._toolbox.counts | {"env_error": str(error)}
            return replace(seen, tool_output=output), reward, False, False, info | used
        seen, reward, terminated, truncated, info = await super().step(action)
        if reply is not None:
            info["error"] = "That calls no tool that you have, or no use is left. Act on the page."
        return replace(seen, tools=self._manual), reward, terminated, truncated, info | self._toolbox.counts

    async def fork(self) -> AsyncWebEnv:
        raise WeblicaError("An environment with tools cannot be forked, since they would act twice. Reset another.")

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            await asyncio.to_thread(self._toolbox.close)


def _reply_in(action: object) -> str | None:
    """The text of an action that is a reply, or None for any other."""
    try:
        return parsed.text if isinstance(parsed := parse_reply(action), Say) else None
    except ActionError:
        return None
