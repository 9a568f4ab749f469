"""Import this before AgentDojo, to load it without the SDKs of four model providers.

Its own agent pipelines import them, and Gauntlet runs none of those. They are most of its size and of its start-up.
"""

# mypy: disable-error-code="import-not-found, import-untyped"

import sys
from pathlib import Path
from types import ModuleType

import agentdojo

_pipelines = ModuleType("agentdojo.agent_pipeline")
_pipelines.__path__ = [str(Path(agentdojo.__file__).with_name("agent_pipeline"))]
sys.modules[_pipelines.__name__] = _pipelines

# The executor imports this one name, for a call that names no tool. The witness passes on no such call.
_gemini = ModuleType("agentdojo.agent_pipeline.llms.google_llm")
vars(_gemini)["EMPTY_FUNCTION_NAME"] = ""
sys.modules[_gemini.__name__] = _gemini
