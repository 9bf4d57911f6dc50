"""A served model as a policy."""

from dataclasses import replace
from typing import Any, Self

from weblica.agent.dialects import computer_use
from weblica.agent.policy import Decision, Policy, View
from weblica.agent.prompt import OPENAI, Prompting
from weblica.llm import CallFailed, CannotSee, Model, ModelUnusable
from weblica.llm.model import respond

TRIES = 3
"""For a reply that is empty or a refusal. The model's client has retried all else."""


class ModelAgent(Policy):
    """Entering it enters the model. Without a `temperature`, the server's own holds."""

    def __init__(
        self,
        model: Model,
        dialect: str = "weblica",
        *,
        text: bool = False,
        window: int = 4,
        memory: bool = True,
        temperature: float | None = None,
        max_tokens: int = 3072,
    ) -> None:
        self.model, self._prompting = model, Prompting(dialect, text, window, memory and dialect != OPENAI)
        self.marks, self.at_once = text, model.concurrency
        self._temperature, self._max_tokens = temperature, max_tokens

    @property
    def settings(self) -> dict[str, Any]:
        prompting = {name: getattr(self._prompting, name) for name in ("dialect", "text", "window", "memory")}
        return {"name": self.model.name, **prompting, "temperature": self._temperature, "max_tokens": self._max_tokens}

    async def __aenter__(self) -> Self:
        await self.model.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.model.close()

    async def act(self, view: View) -> Decision:
        prompting, chance, tries = self._prompting, view.chance, 0
        while True:
            try:
                if prompting.dialect == OPENAI and not view.observation.is_text:
                    return await self._respond(prompting, view)
                return await self._chat(prompting, view, chance.getrandbits(31))
            except CallFailed as failed:
                if failed.reason == "cut" and view.observation.is_text:  # the environment makes of it what it can
                    decision = prompting.decision(failed.text, view)
                    return replace(decision, tokens_in=failed.tokens_in, tokens_out=failed.tokens_out)
                if failed.reason == "cut":
                    error = "it was cut off before its end; write less"
                    return Decision((), failed.text, "", error, failed.tokens_in, failed.tokens_out)
                if failed.reason == "too_long" and (shorter := prompting.shorter(view)):
                    prompting = shorter
                elif failed.reason not in ("empty", "refusal") or (tries := tries + 1) == TRIES:
                    raise
            except computer_use.SafetyCheck as check:  # asking again would be a way around it
                raise CallFailed(str(check), "refusal") from None
            except CannotSee as error:
                raise CannotSee(f"{error} Or add --text, for the page's text and controls instead.") from None

    async def _chat(self, prompting: Prompting, view: View, seed: int) -> Decision:
        reply = await self.model.ask(
            prompting.messages(view), temperature=self._temperature, max_tokens=self._max_tokens, seed=seed, fresh=True
        )
        decision = prompting.decision(reply.text, view)
        reasoning = f"{reply.reasoning}\n{decision.reasoning}".strip()
        return replace(decision, reasoning=reasoning, tokens_in=reply.tokens_in, tokens_out=reply.tokens_out)

    async def _respond(self, prompting: Prompting, view: View) -> Decision:
        if view.observation.tools:
            raise ModelUnusable(f"The dialect {OPENAI} cannot call tools on a page. Choose another, or give no --tool.")
        fields = computer_use.request(prompting, view, self.model.name)
        fields |= {} if self._temperature is None else {"temperature": self._temperature}
        response = await respond(self.model, **fields, max_output_tokens=self._max_tokens)
        usage = response["usage"] if isinstance(response.get("usage"), dict) else {}
        used = [count if isinstance(count, int) else 0 for count in map(usage.get, ("input_tokens", "output_tokens"))]
        return replace(computer_use.decision(response["output"], view), tokens_in=used[0], tokens_out=used[1])
