"""Execute the tool calls of one pass: validation, approval, error handling and the output budget."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Literal

from deskmate.agent.prompting.tokens import count_tokens, truncate_middle
from deskmate.agent.tools.definition import Injectable, InvalidToolCallError, Result, Tool
from deskmate.agent.tools.loop_detector import LoopDetector, NoProgressError
from deskmate.agent.tools.modes import ModeError, check_tool
from deskmate.agent.transcript.entries import Mode
from deskmate.agent.transcript.events import Event, PermissionRequested
from deskmate.errors import DeskmateError
from deskmate.llm.deltas import Json, ToolCall
from deskmate.llm.errors import ModelError
from deskmate.project.root import SecretFileError
from deskmate.storage.database import StorageError

_MAX_OUTPUT_TOKENS = 6000
_MIN_OUTPUT_TOKENS = 150
log = logging.getLogger(__name__)


class ToolExecutor:
    def __init__(
        self, num_ctx: int, mode: Mode, emit: Callable[[Event], None], allow_secret: Callable[[str], None]
    ) -> None:
        self._mode = mode
        self.num_ctx = num_ctx
        self.loop_detector = LoopDetector()
        self.invalid_call_count = 0  # consecutive
        self.failed_run_count = 0  # consecutive
        self._emit = emit
        self._allow_secret = allow_secret
        self._is_executing = False
        self._remaining_step_tokens = 0
        self._requested_secrets: set[str] = set()

    @property
    def max_output_tokens(self) -> int:
        return max(
            min(self.num_ctx // 4, _MAX_OUTPUT_TOKENS, self._remaining_step_tokens), _MIN_OUTPUT_TOKENS
        )

    def begin_step(self, calls: Sequence[ToolCall]) -> str:
        """Reset the output budget, and return the loop detector's warning for the model."""
        if self._is_executing:
            raise DeskmateError("A tool cannot call a tool. Use `context.workspace`, or a plain function.")
        self._remaining_step_tokens = self.num_ctx * 2 // 5
        return self.loop_detector.begin_step(calls)

    def truncate_output(self, text: str) -> str:
        return truncate_middle(text.strip("\n") or "Done.", self.max_output_tokens + _MIN_OUTPUT_TOKENS)

    def consume_output(self, text: str) -> str:
        """Truncate `text` and subtract it from the step's output budget."""
        text = self.truncate_output(text)
        self._remaining_step_tokens -= count_tokens(text)
        return text

    async def execute_call(
        self,
        call: ToolCall,
        tools: Mapping[str, Tool],
        run: Callable[[Tool, ToolCall, Json], Awaitable[Result]],
    ) -> Result:
        """Validate `call`, request approval and invoke `run`. Only errors that end the turn are raised."""
        self._is_executing = True
        try:
            if not (tool := tools.get(call.name)):
                raise InvalidToolCallError(
                    f"There is no tool {call.name}. The tools are: {', '.join(tools) or 'none'}."
                )
            check_tool(tool, self._mode)
            arguments = tool.validate_arguments(call.arguments)
            self.invalid_call_count = 0
            if not tool.read_only:
                arguments_json = json.dumps(call.arguments, ensure_ascii=False, default=str)
                question = f"Call {tool.name} with {arguments_json}? It acts outside the review."
                if not await self._request_permission(call, tool.origin, question):
                    return Result("The user declined this call.", ok=False, model_suffix=" Do not repeat it.")
            return await run(tool, call, arguments)
        except ModelError, StorageError, NoProgressError:
            raise
        except ModeError as error:
            hint = " Answer with the plan." if self._mode == "plan" else " Answer in words."
            return Result(str(error), ok=False, is_error=True, model_suffix=hint)
        except DeskmateError as error:
            self.invalid_call_count += isinstance(error, InvalidToolCallError)
            return Result.from_error(str(error))
        except (Exception, SystemExit) as error:
            log.info("Tool %s failed", call.name, exc_info=True)
            return Result.from_error(f"{call.name} failed: {type(error).__name__}: {error}")
        finally:
            self._is_executing = False

    async def run_tool(
        self, tool: Tool, call: ToolCall, arguments: Json, contexts: Sequence[Injectable]
    ) -> Result:
        """Run `tool`. If it opens a secret file, request permission once per path and retry."""
        while True:
            try:
                return await tool.run(contexts, arguments)
            except SecretFileError as secret:
                if secret.path in self._requested_secrets:
                    raise
                self._requested_secrets.add(secret.path)
                question = f"{secret.path} may hold secrets. Let the model read and change it?"
                if not await self._request_permission(call, "secret", question):
                    raise
                await asyncio.to_thread(self._allow_secret, secret.path)

    async def _request_permission(
        self, call: ToolCall, subject: Literal["secret", "tool", "server"], question: str
    ) -> bool:
        granted: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._emit(PermissionRequested(call, subject, question, granted))
        return await granted
