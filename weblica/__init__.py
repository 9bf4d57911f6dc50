"""Record real web sites, and replay them offline as exact environments for web agents.

The names below are the public interface. They load on first use, so that `import weblica` stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from weblica.agent.model_agent import ModelAgent as ModelAgent
    from weblica.agent.policy import Decision as Decision, Policy as Policy, View as View
    from weblica.core import actions as actions
    from weblica.core.errors import EnvError as EnvError, InputError as InputError, WeblicaError as WeblicaError
    from weblica.core.observation import Mark as Mark, Observation as Observation
    from weblica.core.task import Task as Task
    from weblica.env.blocking import WebEnv as WebEnv
    from weblica.env.make import make as make, make_async as make_async
    from weblica.env.registry import register as register
    from weblica.env.text.base import TextEnv as TextEnv
    from weblica.env.vector import (
        AsyncVecEnv as AsyncVecEnv,
        VecEnv as VecEnv,
        make_vec as make_vec,
        make_vec_async as make_vec_async,
    )
    from weblica.env.web.env import AsyncWebEnv as AsyncWebEnv
    from weblica.judge import Judge as Judge
    from weblica.llm import Model as Model
    from weblica.recorder.check import check as check
    from weblica.recorder.record import record as record
    from weblica.rollout.collector import Collector as Collector
    from weblica.rollout.episode import Job as Job
    from weblica.rollout.runs.evaluate import evaluate as evaluate
    from weblica.rollout.runs.store import Run as Run
    from weblica.snapshots.compare.diff import diff as diff
    from weblica.snapshots.compare.merge import merge as merge
    from weblica.snapshots.exporter import export as export
    from weblica.snapshots.importer.job import import_archives as import_archives
    from weblica.snapshots.verify import verify as verify
    from weblica.synth.mine.job import mine_tasks as mine_tasks
    from weblica.synth.run import synthesize as synthesize
    from weblica.tasks.files import load_tasks as load_tasks, save_tasks as save_tasks
    from weblica.tasksets.proving import prove_tasks as prove_tasks
    from weblica.workflows.audit import audit as audit
    from weblica.workflows.share import pull as pull, push as push
    from weblica.workflows.train import load_policy as load_policy, train_policy as train_policy

_HOMES = {
    "AsyncVecEnv": "env.vector",
    "AsyncWebEnv": "env.web.env",
    "Collector": "rollout.collector",
    "Decision": "agent.policy",
    "EnvError": "core.errors",
    "InputError": "core.errors",
    "Job": "rollout.episode",
    "Judge": "judge",
    "Mark": "core.observation",
    "Model": "llm",
    "ModelAgent": "agent.model_agent",
    "Observation": "core.observation",
    "Policy": "agent.policy",
    "Run": "rollout.runs.store",
    "Task": "core.task",
    "TextEnv": "env.text.base",
    "VecEnv": "env.vector",
    "View": "agent.policy",
    "WebEnv": "env.blocking",
    "WeblicaError": "core.errors",
    "audit": "workflows.audit",
    "check": "recorder.check",
    "diff": "snapshots.compare.diff",
    "evaluate": "rollout.runs.evaluate",
    "export": "snapshots.exporter",
    "import_archives": "snapshots.importer.job",
    "load_policy": "workflows.train",
    "load_tasks": "tasks.files",
    "make": "env.make",
    "make_async": "env.make",
    "make_vec": "env.vector",
    "make_vec_async": "env.vector",
    "merge": "snapshots.compare.merge",
    "mine_tasks": "synth.mine.job",
    "prove_tasks": "tasksets.proving",
    "pull": "workflows.share",
    "push": "workflows.share",
    "record": "recorder.record",
    "register": "env.registry",
    "save_tasks": "tasks.files",
    "synthesize": "synth.run",
    "train_policy": "workflows.train",
    "verify": "snapshots.verify",
}
__all__ = [*_HOMES, "actions"]  # noqa: PLE0604


def __getattr__(name: str) -> Any:
    if name == "actions":
        return import_module("weblica.core.actions")
    if name not in _HOMES:
        raise AttributeError(f"module 'weblica' has no attribute {name!r}")
    return getattr(import_module(f"weblica.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
