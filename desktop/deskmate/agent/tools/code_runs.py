"""A session's code runs: approval, output streaming and the resulting card."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from deskmate.agent.tools.definition import Result
from deskmate.agent.transcript.cards import RunCard
from deskmate.agent.transcript.events import Event, RunDecision, RunOutput, RunRequested, RunStarted
from deskmate.changes.workspace import Workspace
from deskmate.directories import get_session_data
from deskmate.errors import DeskmateError
from deskmate.execution.spec import CodeRun, RunOptions, RunPlan
from deskmate.llm.deltas import ToolCall, create_call_id
from deskmate.storage.database import Database
lazy from deskmate.execution.runner import Runner

_MAX_PARTIAL_OUTPUT = 20_000


def create_run_call(run: CodeRun) -> ToolCall:
    return ToolCall(create_call_id(), "run_code", {"language": run.language, "code": run.code})


class CodeRuns:
    def __init__(self, workspace: Workspace, db: Database, session_id: str, emit: Callable[[Event], None]):
        self.auto_approve = False
        self.active_run: tuple[ToolCall, RunCard] | None = None  # recorded on cancellation
        self._runner_arguments = workspace, db, session_id
        self._images = get_session_data(session_id) / "images"
        self._emit = emit

    @cached_property
    def runner(self) -> Runner:
        return Runner(*self._runner_arguments)

    async def plan_run(self, run: CodeRun) -> RunPlan:
        return await asyncio.to_thread(lambda: self.runner.plan_run(run))

    async def propose_run(self, call: ToolCall, run: CodeRun) -> Result:
        """Execute `run` if the user approves it."""
        try:
            plan = await self.plan_run(run)
        except DeskmateError as error:
            return _build_start_failure(run, error)
        decision = RunDecision(True)
        if not (self.auto_approve and plan.isolated):
            future: asyncio.Future[RunDecision] = asyncio.get_running_loop().create_future()
            self._emit(RunRequested(call, run, plan, future))
            decision = await future
        if not decision.approved:
            reason = f" Their reason: {decision.reason}" if decision.reason else ""
            notes = (decision.reason,) if decision.reason else ()
            card = RunCard(run.language, run.code, "declined", plan.interpreter, plan.isolated, notes=notes)
            return Result(f"The user declined this run. Do not propose it again.{reason}", card, ok=False)
        if decision.code is None or decision.code == run.code:
            return await self.execute_run(call, run, decision.options, plan)
        result = await self.execute_run(call, replace(run, code=decision.code), decision.options, plan)
        return Result(
            f"The user changed the code to:\n{decision.code}\n\n{result.model_text}", result.card, result.ok
        )

    async def execute_run(
        self, call: ToolCall, run: CodeRun, options: RunOptions, plan: RunPlan | None = None
    ) -> Result:
        def handle_output(text: str) -> None:
            if self.active_run:
                output = (self.active_run[1].output + text)[-_MAX_PARTIAL_OUTPUT:]
                self.active_run = call, replace(card, output=output)
            self._emit(RunOutput(call, text))

        try:
            plan = plan or await self.plan_run(run)
            isolated = plan.isolated and not options.direct
            card = RunCard(
                run.language, run.code, "stopped", plan.interpreter, isolated, options.network, options.direct
            )
            self.active_run = call, card
            self._emit(RunStarted(call, run, plan, options))
            result = await self.runner.run_code(run, options, handle_output)
        except DeskmateError as error:
            self.active_run = None
            return _build_start_failure(run, error)
        self.active_run = None
        card = replace(
            card,
            status="ran",
            exit_code=result.exit_code,
            output=result.output,
            changed=result.changed,
            images=tuple(os.path.relpath(image, self._images) for image in result.images),
            outputs=result.outputs,
            notes=result.notes,
            discarded=result.discarded,
        )
        return Result(result.report, card, ok=result.exit_code == 0)

    async def aclose(self) -> None:
        if "runner" in vars(self):
            await asyncio.to_thread(self.runner.close)


def _build_start_failure(run: CodeRun, error: DeskmateError) -> Result:
    return Result.from_error(str(error), RunCard(run.language, run.code, "failed", notes=(str(error),)))
