"""AgentDojo as a world program (docs/worlds.md). Its one argument is the plan's settings, as JSON."""

import json
import sys
import traceback
from typing import Any

import without_models  # noqa: F401

# isort: split
from cases import Benchmark
from playing import Trial


def serve(benchmark: Benchmark) -> None:
    trials: dict[int, Trial] = {}

    def answer(request: dict[str, Any]) -> dict[str, Any]:
        match request["do"]:
            case "list":
                return {"cases": [case.listing() for case in benchmark.cases.values()]}
            case "start":
                trial = trials[request["trial"]] = Trial(benchmark.cases[request["case"]], request.get("attack"))
                return {"prompt": trial.case.task.PROMPT, "system": benchmark.system, "tools": trial.tools()}
            case "call":
                return trials[request["trial"]].call(request["tool"], request["arguments"])
            case "judge":
                return trials[request["trial"]].judge(request["reply"])
            case _:
                trials.pop(request["trial"], None)
                return {}

    # Some graders print.
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        try:
            answered = answer(json.loads(line))
        except Exception as error:
            answered = {"error": "".join(traceback.format_exception_only(error)).strip()}
        # A call can leave half of a surrogate pair in the state, which is not text.
        answers.buffer.write(json.dumps(answered, ensure_ascii=False).encode(errors="replace") + b"\n")
        answers.buffer.flush()


if __name__ == "__main__" and len(sys.argv) > 1:
    serve(Benchmark(**json.loads(sys.argv[1])))
