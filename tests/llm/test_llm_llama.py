"""The client against a real llama-server."""

import asyncio
import datetime
import io
from typing import Annotated, Literal

import pytest
from PIL import Image
from pydantic import BaseModel, Field

from tests.support.llama import CONTEXT
from weblica.llm import CallFailed, Model, ModelUnusable, system, user
from weblica.llm.structure import parse, response_format


class Click(BaseModel):
    do: Literal["click"]
    times: int = Field(1, ge=1, le=3)


class Wait(BaseModel):
    do: Literal["wait"]


class Plan(BaseModel):
    title: str = Field(max_length=12)
    day: datetime.date | None = None
    steps: list[Annotated[Click | Wait, Field(discriminator="do")]] = Field(min_length=1, max_length=2)


class Verdict(BaseModel):
    verdict: Literal["success", "failure"]


def picture(colour):
    Image.new("RGB", (320, 180), colour).save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def test_it_finds_the_model_and_gets_an_answer_with_counts(llama):
    async def work():
        async with Model(base_url=llama.url, cache=False) as model:
            reply = await model.ask([system("Be brief."), user("What is the capital of France?")], temperature=0)
        assert model.name == llama.name and "Paris" in reply.text
        assert (model.usage.tokens_in, model.usage.estimated_calls) == (reply.tokens_in, 0)

    asyncio.run(work())


def test_the_server_enforces_our_schemas(llama):
    async def work():
        async with llama.model() as model:
            # The prompt has no schema here, so only the server's grammar can have shaped the reply.
            reply = await model.ask("A plan.", response_format=response_format(Plan), temperature=0, max_tokens=200)
            assert parse(Plan, reply.text).steps
            assert await model.ask_for(Verdict, "Is 2 + 2 = 4?", temperature=0, max_tokens=60, repairs=0)

    asyncio.run(work())


def test_its_real_failures_are_told_apart(llama):
    async def work():
        async with llama.model() as model:
            with pytest.raises(CallFailed) as cut:
                await model.ask("Tell a long story.", max_tokens=3, temperature=0)
            with pytest.raises(CallFailed) as too_long:
                await model.ask("pear " * CONTEXT * 2)
            assert (cut.value.reason, too_long.value.reason) == ("cut", "too_long") and cut.value.text
            with pytest.raises(ModelUnusable, match="can see images"):
                await model.ask([user(picture("red"), "What is this?")])

    asyncio.run(work())


@pytest.mark.long
def test_a_vision_model_sees_the_image(llama_vision):
    async def work():
        async with llama_vision.model() as model:
            question = user(picture("green"), "What colour is this image? Answer in one word.")
            assert "green" in (await model.ask([question], temperature=0, max_tokens=30)).text.lower()

    asyncio.run(work())
