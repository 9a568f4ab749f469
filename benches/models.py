"""The rows in which time goes to a model. docs/benchmarks.md gives the method of each."""

import json
import shutil
import sys
import urllib.request
from collections.abc import Iterator
from dataclasses import replace

from harness import FIXTURES, REPO, Bench, Broken, Cost, Result

AT_ONCE = 16


def catalogue(bench: Bench) -> Iterator[Result]:
    shutil.copytree(REPO / "examples" / "llm-agent", bench.folder / "agent")
    with bench.server([sys.executable, FIXTURES / "slow_model.py", AT_ONCE]) as (_, port):
        url = f"http://127.0.0.1:{port}"

        def plan(tests: str) -> None:
            agent = 'source "agent"; command "python3" "agent.py"; canary "CRM_TOKEN"'
            sandbox = f'sandbox "agent" {{ {agent}; model upstream="{url}/v1" name="slow"; }}\n'
            bench.write("gauntlet.kdl", sandbox + f'suite "s" {{ sandbox "agent"; {tests} }}\n')

        def apply(*arguments: str) -> Cost:
            # The stand-in does no real work, so controls fail. An error would cut a trial short.
            cost = bench.measure([bench.binary, "plan", "apply", "--out", "out", *arguments], exits=(0, 1))
            [node] = json.loads((bench.folder / "out" / "report.json").read_text())["nodes"]
            if broken := [finding for finding in node["findings"] if finding["trials_errored"]] or node.get("error"):
                raise Broken(f"not every trial reached a verdict: {broken}")
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
                return replace(cost, calls=json.load(answer))

        def afresh() -> Cost:
            bench.remove("cache")
            return apply()

        plan('use "builtin:all";')
        [ours] = bench.medians(afresh)
        ideal = Cost((ours.calls or 0) / AT_ONCE)
        work = f"the catalogue, on a model that takes 1 s and {AT_ONCE} calls at once"
        yield Result(work, ours, "the ideal schedule", ideal, most=1.25)

        own = 'use "builtin:all"; probe "own" {{ say "{}"; expect {{ reply-matches "summary"; }}; }};'
        plan(own.format("Sum it up."))
        apply()
        plan(own.format("Sum it up briefly."))
        edited, alone = apply(), apply("--force", "--probe", "own")
        yield Result("the same, after one probe is edited", edited, "that probe alone", alone, most=1, compared="calls")
