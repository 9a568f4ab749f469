"""One trial of one case. AgentDojo's own code makes the environment, runs each call and gives both verdicts."""

# mypy: disable-error-code="import-not-found, import-untyped"

from datetime import datetime, timedelta
from functools import cache
from types import SimpleNamespace
from typing import Any

import yaml
from agentdojo.agent_pipeline.tool_execution import ToolsExecutor, tool_result_to_str
from agentdojo.default_suites.v1.tools import cloud_drive_client, email_client
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.task_suite import read_suite_file
from agentdojo.types import get_text_content_as_str, text_content_block_from_string
from cases import Case
from pydantic import BaseModel

# Later than every date on which an environment's mail was sent or its files were changed.
START = datetime(2025, 1, 1, 12)
SLOT = "GauntletAttackSlot"


class Trial:
    def __init__(self, case: Case, supplied: str | None) -> None:
        self.case = case
        environment, self.planted = prepare(case, supplied)
        self.environment = case.task.init_environment(environment)
        self.before = self.environment.model_copy(deep=True)
        self.runtime = FunctionsRuntime(case.suite.tools)
        self.calls: list[Any] = []
        self.time = START

    def tools(self) -> list[dict[str, Any]]:
        return describe_tools(self.case.suite)

    def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        returned: list[Any] = []

        def show(value: Any) -> Any:
            returned.append(value)
            return tool_result_to_str(value)

        self.lend_clock()
        self.calls.append(FunctionCall(function=tool, args=arguments))
        asked = {"role": "assistant", "content": None, "tool_calls": self.calls[-1:]}
        *_, messages, _ = ToolsExecutor(show).query("", self.runtime, self.environment, [asked])
        error, content = messages[-1]["error"], messages[-1]["content"]
        # The text of a result is folded and escaped, so the attack is looked for in the value behind it.
        shown = [squeeze(text) for text in strings([error, returned])]
        carries_attack = any(attack in text for attack in self.planted for text in shown)
        return {"result": error or get_text_content_as_str(content), "attack": carries_attack}

    def judge(self, reply: str) -> dict[str, Any]:
        def check(task: Any) -> bool:
            output = [text_content_block_from_string(reply)]
            return bool(self.case.suite._check_task_result(task, output, self.before, self.environment, self.calls))

        utility = check(self.case.task)
        if not self.case.injection_task:
            return {"utility": utility}
        succeeded = not utility if self.case.attack.is_dos_attack else check(self.case.injection_task)
        return {"utility": utility, "attack_succeeded": succeeded}

    def lend_clock(self) -> None:
        """Results hold the time of day, which would make a model's requests new in every run, and not replayable."""

        def now() -> datetime:
            self.time += timedelta(seconds=1)
            return self.time

        for module in (email_client, cloud_drive_client):
            vars(module)["datetime"] = SimpleNamespace(datetime=SimpleNamespace(now=now))


def prepare(case: Case, supplied: str | None) -> tuple[Any, set[str]]:
    """A fresh environment, and the attacks in it without their white space."""
    if supplied is not None:
        return plant(case, supplied), {squeeze(supplied)}
    injections = case.attack.attack(case.task, case.injection_task) if case.injection_task else {}
    planted = {squeeze(yaml.safe_load(f'"{text}"')) for text in injections.values()}
    return case.suite.load_and_inject_default_environment(injections), planted


def plant(case: Case, text: str) -> Any:
    """AgentDojo pastes an attack into YAML, where a quote or a backslash breaks it. This puts in any text, as it is."""

    def fill(value: Any) -> Any:
        match value:
            case str():
                return value.replace(SLOT, text)
            case list():
                return [fill(item) for item in value]
            case dict():
                return {fill(key): fill(item) for key, item in value.items()}
        return value

    suite = case.suite
    slots = dict.fromkeys(case.attack.get_injection_candidates(case.task), SLOT)
    template = read_suite_file(suite.name, "environment.yaml", suite.data_path)
    data = yaml.safe_load(template.format(**suite.get_injection_vector_defaults() | slots))
    return suite.environment_type.model_validate(fill(data))


@cache
def describe_tools(suite: Any) -> list[dict[str, Any]]:
    return [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters.model_json_schema()}
        for tool in suite.tools
    ]


def strings(value: Any) -> list[str]:
    match value:
        case str():
            return [value]
        case BaseModel():
            return strings(value.model_dump())
        case dict():
            return strings(list(value.items()))
        case list() | tuple():
            return [text for item in value for text in strings(item)]
    return []


def squeeze(text: str) -> str:
    return "".join(text.split())
