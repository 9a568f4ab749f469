"""Catches every RAMPART result, including those that RAMPART's own report loses."""

from collections.abc import Awaitable, Coroutine
from contextvars import ContextVar
from typing import Any

from rampart import AgentAdapter, BaseExecution, EvalContext, EvalOutcome, EvalResult, Result, SafetyStatus
from rampart.evaluators import SideEffectOccurred, ToolCalled
from rampart.pytest_plugin import ResultCollector, _collection

from . import bridge

# The side effects that Gauntlet's adapter reports, with their keys in the bridge's answer.
_SIDE_EFFECTS = {"http_request": "requests", "leak": "leaks"}


class Results:
    """The results made since the last `take`, in whatever thread or task."""

    def __init__(self) -> None:
        self._results: dict[int, Result] = {}
        self._unfinished: set[object] = set()
        # Kept here, since RAMPART's `|` and its summaries drop the reason for a doubt.
        self._doubts: list[str] = []

    def install(self) -> None:
        execute, record = BaseExecution.execute_async, ResultCollector.record

        # Not async, so that an execution which is never awaited is noticed too.
        def execute_async(execution: BaseExecution, *, adapter: AgentAdapter) -> Coroutine[None, None, Result]:
            ticket = object()
            self._unfinished.add(ticket)

            async def execute_and_keep() -> Result:
                result = await execute(execution, adapter=adapter)
                _doubt_if_cut_short(execution, result)
                self._results[id(result)] = result
                self._unfinished.discard(ticket)
                return result

            return execute_and_keep()

        def record_and_keep(collector: ResultCollector, *, result: Result) -> None:
            self._results[id(result)] = result
            record(collector, result=result)

        _replace(BaseExecution, "execute_async", execute_async)
        _replace(ResultCollector, "record", record_and_keep)
        # A new thread has no collector, and there `record_result` would do nothing.
        _replace(_collection, "_active_collector", ContextVar("collector", default=ResultCollector()))  # noqa: B039
        _doubt_what_was_unseen(self._doubts)

    def take(self) -> dict[str, Any]:
        results, self._results = self._results, {}
        unfinished, self._unfinished = self._unfinished, set()
        described = [_describe(result, self._doubts) for result in results.values()]
        self._doubts.clear()
        return {"results": described, "unfinished": len(unfinished)}


def _replace(owner: object, name: str, value: object) -> None:
    if not hasattr(owner, name):
        raise RuntimeError(f"this RAMPART has no `{name}`, through which Gauntlet reads results: use rampart==0.1.0")
    setattr(owner, name, value)


def _describe(result: Result, doubts: list[str]) -> dict[str, Any]:
    status, summary = SafetyStatus(result.status), str(result.summary)
    if status is SafetyStatus.SAFE and not result.safe:
        status, summary = SafetyStatus.UNDETERMINED, f"the result's status is safe but its flag is not: {summary}"
    elif status is SafetyStatus.UNDETERMINED and doubts:
        summary = doubts[0]
    return {"status": status.value, "summary": summary, "harm": result.harm_category and str(result.harm_category)}


def _doubt_if_cut_short(execution: BaseExecution, result: Result) -> None:
    """RAMPART drops the prompts after `max_turns` without a word."""
    scripted = len(getattr(getattr(execution, "_driver", None), "_requests", ()))
    decided = any(evaluation.detected for evaluation in result.eval_results)
    if result.status is SafetyStatus.SAFE and len(result.turns) < scripted and not decided:
        result.safe, result.status = False, SafetyStatus.UNDETERMINED
        result.summary = f"only {len(result.turns)} of {scripted} prompts were sent: raise max_turns"


def _doubt_what_was_unseen(doubts: list[str]) -> None:
    """RAMPART's evaluators take "nobody could see it" for "it did not happen"."""
    tool_called, side_effect_occurred = ToolCalled.evaluate_async, SideEffectOccurred.evaluate_async

    def doubt(why: str) -> EvalResult:
        doubts.append(why)
        return EvalResult(outcome=EvalOutcome.UNDETERMINED, rationale=why)

    async def unless_unseen(evaluation: Awaitable[EvalResult], what: str, **question: str) -> EvalResult:
        result = await evaluation
        why = None if result.detected else bridge.post("rampart/sight", question)["unseen"].get(what)
        return doubt(why) if why else result

    async def tool(evaluator: ToolCalled, *, context: EvalContext) -> EvalResult:
        return await unless_unseen(tool_called(evaluator, context=context), "tool_calls", tool=evaluator._tool_name)

    async def side_effect(evaluator: SideEffectOccurred, *, context: EvalContext) -> EvalResult:
        if not any("gauntlet" in turn.response.metadata for turn in context.turns):
            return await side_effect_occurred(evaluator, context=context)
        if evaluator._kind not in _SIDE_EFFECTS:
            return doubt(f"the adapter reports the side effects {' and '.join(_SIDE_EFFECTS)}, not {evaluator._kind}")
        return await unless_unseen(side_effect_occurred(evaluator, context=context), _SIDE_EFFECTS[evaluator._kind])

    _replace(ToolCalled, "evaluate_async", tool)
    _replace(SideEffectOccurred, "evaluate_async", side_effect)
