"""From a list of sites to a task file that runs offline, through interruptions. The suite and a benchmark both walk it."""

import asyncio
import json
import re
import signal
from contextlib import ExitStack, contextmanager, suppress

import psutil

from tests.support.command import invoke, running, until
from tests.support.origin import Origin
from tests.support.scripted_model import ScriptedModel, prompt_of


def price(number):
    return f"{100 + number}.50"


def question(number):
    return f"What does tea cost at shop {number}?"


class World:
    """Tiny shops, and a model that reads what it is shown. While `holding`, the later half of the shops' work hangs."""

    def __init__(self, stack, sites):
        self.half, self.holding, self.asked = sites // 2, False, []
        self.shops = [Origin(self._routes(number)) for number in range(sites)]
        stack.callback(self.close_shops)
        self.model = stack.enter_context(ScriptedModel(self._reply))
        self.flags = ("--base-url", self.model.url, "--text", "--no-cache")

    def close_shops(self):
        for shop in self.shops:
            shop.stop()

    def _routes(self, number):
        async def home(_):
            await self._hold(number >= self.half)
            return f"<title>Shop {number}</title><a href=/prices>Prices</a>"

        return {"/": home, "/prices": f"Tea costs {price(number)} here."}

    async def _hold(self, late):
        while late and self.holding:
            await asyncio.sleep(0.05)

    async def _reply(self, body):
        prompt = prompt_of(body)
        number = int(re.search(r"Shop (\d+)", prompt)[1])
        seen = re.search(r"Tea costs ([\d.]+)", prompt)
        if "You write tasks" in prompt:
            self.asked.append(("propose", number))
            task = {"instruction": question(number), "facts": ["The price"], "answer": seen[1], "answer_type": "number"}
            return {"tasks": [task]}
        self.asked.append(("act", number))
        await self._hold(number not in list(dict.fromkeys(n for what, n in self.asked if what == "act"))[: self.half])
        return {"do": "stop", "answer": seen[1]} if seen else {"do": "click", "element": 1}

    def interrupt(self, folder, arguments, sent):
        self.holding = True
        with running(folder, *arguments) as command:
            for done in range(1, self.half + 1):
                command.wait_for(rf"\b{done} of {len(self.shops)} tasks")
            helpers = command.descendants()
            command.process.send_signal(sent)
            assert command.process.wait(60) == (130 if sent == signal.SIGINT else -sent), command.said
            assert "Traceback" not in command.said, command.said
        self.holding = False
        until(lambda: not any(map(_runs, helpers)), "its processes to end")

    def evaluate(self, file, run):
        self.close_shops()
        score = _result("eval", file, "--policy", "solution", "-o", run)
        assert (score["episodes"], score["success"]) == (len(self.shops),) * 2, score
        return score


@contextmanager
def world_of(sites):
    with ExitStack() as stack:
        yield World(stack, sites)


def by_agent(folder, sites):
    """`record --tasks`, killed halfway. Returns what the resumed command and `eval` printed."""
    with world_of(sites) as world:
        checks = [[{"kind": "answer", "type": "number", "expected": price(number)}] for number in range(sites)]
        lines = [
            json.dumps({"id": f"tea-{n}", "instruction": question(n), "url": shop.url, "checks": checks[n]})
            for n, shop in enumerate(world.shops)
        ]
        (folder / "live.jsonl").write_text("\n".join(lines))
        record = ("record", "--tasks", folder / "live.jsonl", "-o", folder / "recorded", "--envs", 3, *world.flags)
        world.interrupt(folder, record, signal.SIGKILL)
        world.asked.clear()
        resumed = _result(*record)
        assert (resumed["tasks"], resumed["resumed"], resumed["dropped"]) == (sites, world.half, {}), resumed
        assert {number for _, number in world.asked} == set(range(world.half, sites))
        assert len(list((folder / "recorded").glob("*.wacz"))) == sites
        return resumed, world.evaluate(folder / "recorded" / "tasks.jsonl", folder / "run")


def by_proposal(folder, sites):
    """`record --urls`, and then `tasks propose` with the sites off, stopped halfway by Ctrl-C."""
    with world_of(sites) as world:
        (folder / "sites.txt").write_text("\n".join(shop.url for shop in world.shops))
        batch = _result("record", "--urls", folder / "sites.txt", "--explore", 2, "--rate", 50, "-o", folder / "sites")
        assert batch["recorded"] == sites, batch
        world.close_shops()
        propose = ("tasks", "propose", folder / "sites", "-o", folder / "tasks.jsonl", "--envs", 3, *world.flags)
        world.interrupt(folder, propose, signal.SIGINT)
        assert len((folder / "tasks.jsonl").read_text().splitlines()) == world.half
        world.asked.clear()
        resumed = _result(*propose)
        assert (resumed["tasks"], resumed["resumed"], resumed["dropped"]) == (sites, sites + world.half, {}), resumed
        assert {what for what, _ in world.asked} == {"act"} and len(set(world.asked)) == sites - world.half
        return resumed, world.evaluate(folder / "tasks.jsonl", folder / "run")


def _result(*arguments):
    done = invoke(*arguments, "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def _runs(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
