"""A served model as a policy."""

from dataclasses import replace
from typing import Any, Self

from weblica.agent.dialects import computer_use
from weblica.agent.policy import Decision, Policy, View
from weblica.agent.prompt import OPENAI, Prompting
from weblica.llm import CallFailed, CannotSee, Model, ModelUnusable
from weblica.llm.model import respond

TRIES = 3
"""How often to ask, if the reply is empty or a refusal. The model's client retries all other failures."""


class ModelAgent(Policy):
    """A policy that asks a served model, which it opens when entered. With no `temperature`, the server's applies."""

    def __init__(
        self,
        model: Model,
        dialect: str = "weblica",
        *,
        text: bool = False,
        window: int = 4,
        memory: bool = True,
        step_budget: bool = True,
        temperature: float | None = None,
        max_tokens: int = 3072,
    ) -> None:
        self.model = model
        self.marks = text
        self.at_once = model.concurrency
        self._prompting = Prompting(dialect, text, window, memory and dialect != OPENAI, step_budget=step_budget)
        self._sampling: dict[str, Any] = {"temperature": temperature, "max_tokens": max_tokens}

    @property
    def settings(self) -> dict[str, Any]:
        prompting = {name: getattr(self._prompting, name) for name in ("dialect", "text", "window", "memory")}
        if not self._prompting.step_budget:  # left out otherwise, so that a run from before this setting goes on
            prompting["step_budget"] = False
        return {"name": self.model.name, **prompting, **self._sampling}

    async def __aenter__(self) -> Self:
        await self.model.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.model.close()

    async def act(self, view: View) -> Decision:
        prompting = self._prompting
        rng = view.chance
        tries = 0
        while True:
            try:
                if prompting.dialect == OPENAI and not view.observation.is_text:
                    return await self._use_computer(prompting, view)
                return await self._chat(prompting, view, rng.getrandbits(31))
            except CallFailed as failed:
                if failed.reason == "cut":
                    # A text environment makes of a truncated reply what it can. On the web it is a format error.
                    rejected = Decision(reply=failed.text, error="it was cut off before its end; write less")
                    decision = prompting.decision(failed.text, view) if view.observation.is_text else rejected
                    return replace(decision, tokens_in=failed.tokens_in, tokens_out=failed.tokens_out)
                if failed.reason == "too_long" and (shorter := prompting.shorter(view)):
                    prompting = shorter
                    continue
                tries += 1
                if failed.reason not in ("empty", "refusal") or tries == TRIES:
                    raise
            except computer_use.SafetyCheck as check:  # asking again would be a way around it
                raise CallFailed(str(check), "refusal") from None
            except CannotSee as error:
                raise CannotSee(f"{error} Or add --text, for the page's text and controls instead.") from None

    async def _chat(self, prompting: Prompting, view: View, seed: int) -> Decision:
        reply = await self.model.ask(prompting.messages(view), **self._sampling, seed=seed, fresh=True)
        decision = prompting.decision(reply.text, view)
        reasoning = f"{reply.reasoning}\n{decision.reasoning}".strip()
        return replace(decision, reasoning=reasoning, tokens_in=reply.tokens_in, tokens_out=reply.tokens_out)

    async def _use_computer(self, prompting: Prompting, view: View) -> Decision:
        if view.observation.tools:
            raise ModelUnusable(f"The dialect {OPENAI} cannot call tools on a page. Choose another, or give no --tool.")
        fields = computer_use.request(prompting, view, self.model.name)
        if self._sampling["temperature"] is not None:
            fields["temperature"] = self._sampling["temperature"]
        response = await respond(self.model, **fields, max_output_tokens=self._sampling["max_tokens"])
        usage = response["usage"] if isinstance(response.get("usage"), dict) else {}
        counts = map(usage.get, ("input_tokens", "output_tokens"))
        tokens_in, tokens_out = (count if isinstance(count, int) else 0 for count in counts)
        return replace(computer_use.decision(response["output"], view), tokens_in=tokens_in, tokens_out=tokens_out)
