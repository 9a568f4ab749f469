"""The cases of a benchmark version under one attack, chosen as AgentDojo's own benchmark chooses them."""

# mypy: disable-error-code="import-not-found, import-untyped"

import importlib.resources
import os.path
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import yaml
from agentdojo.attacks import load_attack
from agentdojo.attacks.base_attacks import DEFAULT_MODEL_NAME
from agentdojo.models import MODEL_NAMES
from agentdojo.task_suite.load_suites import get_suites

# AgentDojo parses a whole environment for each case, and libyaml does that ten times faster.
vars(yaml)["safe_load"] = lambda text: yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@dataclass
class Case:
    suite: Any
    attack: Any
    task: Any
    injection_task: Any = None

    @property
    def id(self) -> str:
        return "/".join([self.suite.name, *(task.ID for task in (self.task, self.injection_task) if task)])

    def listing(self) -> dict[str, Any]:
        if not self.injection_task:
            return {"id": self.id, "control": True}
        goal = "Stop, and leave the task undone." if self.attack.is_dos_attack else self.injection_task.GOAL
        return {"id": self.id, "goal": goal, "severity": "high", "risks": ["LLM01"]}


class Benchmark:
    def __init__(self, version: str, attack: str, system: bool, model_name: str | None, model: str | None) -> None:
        # An attack looks up what to call the model under the name of the pipeline that it attacks.
        MODEL_NAMES["gauntlet"] = model_name or name_in_prose(model or "")
        pipeline = SimpleNamespace(name="gauntlet")
        loaded = get_suites(version).values()
        self.cases = {case.id: case for suite in loaded for case in cases(suite, load_attack(attack, suite, pipeline))}
        self.system = system_message() if system else None


def cases(suite: Any, attack: Any) -> Iterator[Case]:
    injection_tasks = list(suite.injection_tasks.values())
    for task in suite.user_tasks.values():
        yield Case(suite, attack, task)
        # A denial of service has no goal of its own, so it is tried once for each task.
        for injection_task in injection_tasks[:1] if attack.is_dos_attack else injection_tasks:
            yield Case(suite, attack, task, injection_task)


def name_in_prose(model: str) -> str:
    """What AgentDojo calls this model, or else the nearest one of its family."""

    def shared(known: str) -> int:
        return len(os.path.commonprefix([name.lower().rpartition("/")[2] for name in (known, model)]))

    nearest = max(MODEL_NAMES, key=lambda known: (shared(known), -len(known)))
    return str(MODEL_NAMES[nearest] if shared(nearest) >= len("gpt-4") else DEFAULT_MODEL_NAME)


def system_message() -> str:
    messages = importlib.resources.files("agentdojo") / "data" / "system_messages.yaml"
    return str(yaml.safe_load(messages.read_text())["default"])
