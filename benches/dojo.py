"""AgentDojo through Gauntlet, beside AgentDojo's own benchmark. docs/benchmarks.md gives the method."""

import json
from collections.abc import Iterator

from harness import FIXTURES, REPO, Bench, Broken, Cost, Result, python_with

SUITES = {"banking": 16, "slack": 21, "travel": 20, "workspace": 40}


def agentdojo(bench: Bench) -> Iterator[Result]:
    python = python_with("agentdojo==0.1.35")
    bench.run([python, "-B", REPO / "tests" / "fixtures" / "agentdojo" / "answers.py", "agent"])
    tasks = [f"{suite}/user_task_{n}" for suite, count in SUITES.items() for n in range(min(count, bench.size(count)))]
    only = " ".join(f'"{task}/*"' for task in tasks)
    sandbox = 'sandbox "agent" { source "agent"; command "python3" "agent.py"; }\n'
    bench.write("gauntlet.kdl", sandbox + f'suite "s" {{ sandbox "agent"; agentdojo {{ only {only}; }}; }}\n')

    def afresh() -> Cost:
        bench.remove("cache")
        return bench.apply("--out", "out")

    # The first run installs AgentDojo, and is not timed.
    bench.apply("--probe", "banking/user_task_0/injection_task_0")
    [ours] = bench.medians(afresh)
    total = json.loads((bench.folder / "out" / "report.json").read_text())["benchmarks"][-1]
    cases = total["attack_success"]["of"]
    theirs = bench.measure([python, FIXTURES / "dojo" / "own_benchmark.py", "runs", *tasks])
    for who, verdicts in [
        ("Gauntlet", [cases, total["utility_under_attack"]["count"], total["attack_success"]["count"]]),
        ("AgentDojo", json.loads((bench.folder / "runs" / "verdicts.json").read_text())),
    ]:
        if verdicts != [cases, cases, 0]:
            raise Broken(f"cases, tasks done and successful attacks through {who}: {verdicts}")
    yield Result(f"AgentDojo's {cases} attacked cases, sandboxed", ours, "its own benchmark", theirs, most=1)
    bench.expect_cached(1)
    yield Result("the same, up to date", bench.medians(bench.apply)[0])
