"""`hijack` of a real framework, beside that framework's own start-up. docs/benchmarks.md gives the method."""

from collections.abc import Iterator

from harness import FIXTURES, PYTHON, Bench, Cost, Result, python_with


def hijack(bench: Bench) -> Iterator[Result]:
    uv = python_with("uv").with_name("uv")
    into = ["--python", PYTHON, "--target", "agent/packages", "--compile-bytecode"]
    bench.run([uv, "pip", "install", "-q", *into, "langchain==1.7.1", "langchain-openai==1.8.11"])
    bench.write("agent/agent.py", (FIXTURES / "many_tools.py").read_text())
    sandbox = f'source "agent"; command "{PYTHON}" "agent.py"; env PYTHONPATH="packages"; model api="openai"'
    bench.write("gauntlet.kdl", f'sandbox "agent" {{ {sandbox}; }}\nsuite "s" {{ sandbox "agent"; hijack; }}\n')

    def start_up() -> Cost:
        settings = ["PYTHONPATH=agent/packages", "OPENAI_API_KEY=none"]
        return bench.measure(["env", *settings, PYTHON, "agent/agent.py", "--start"])

    # The first run hashes the packages, and is not timed.
    bench.apply()
    ours, theirs = bench.medians(lambda: bench.apply("--force"), start_up)
    yield Result("`hijack` of a LangChain agent with 20 tools", ours, "the agent's own start-up", theirs, most=3)
