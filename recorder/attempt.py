"""A live task's environment that records as the agent acts."""

from weblica.core.actions import Action
from weblica.core.flow import Flow, Step
from weblica.core.task import Task
from weblica.env.session import Result, Session
from weblica.env.web import AsyncWebEnv
from weblica.recorder.job import RecordingJob
from weblica.recorder.visits import note_step


class RecordingEnv(AsyncWebEnv):
    """For one episode. The actions that could be done become the visit's flow."""

    def __init__(self, job: RecordingJob, task: Task) -> None:
        super().__init__(job.live, task=task)
        self._job, self._visit, self._name = job, job.add_visit(task.id), task.id
        self._done: list[Step] | None = None

    async def _open_session(self) -> Session:
        return await self._job.open(self._visit)

    async def _do(self, session: Session, action: Action) -> Result:
        done = [] if self._done is None else [*self._done, Step(action=action)]
        session.step = len(done)
        result = await super()._do(session, action)
        if not result.error:
            self._done = done
            await note_step(self._job, self._visit, session, Flow(name=self._name, steps=tuple(done)), result)
        return result
