"""Timing commands, and finding or installing what they need."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

REPO = Path(__file__).resolve().parent.parent
FIXTURES = REPO / "benches" / "fixtures"
KEPT = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gauntlet-bench"
# What a sandbox runs, so the peers run it too.
PYTHON = "/usr/bin/python3"

Command = Sequence[str | Path | int]


class Broken(Exception):
    """A command failed, so its time would mean nothing."""


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float | None = field(default=None, compare=False)
    """The peak resident size of its largest process, or the size of a file."""
    calls: int | None = field(default=None, compare=False)
    """How many times it asked the model."""


@dataclass(frozen=True)
class Result:
    work: str
    ours: Cost
    peer: str = ""
    theirs: Cost | None = None
    most: float | None = None
    """The target: the most that our cost may be, as a multiple of theirs."""
    most_megabytes: float | None = None
    compared: Literal["seconds", "megabytes", "calls"] = "seconds"

    @property
    def ratio(self) -> float | None:
        return getattr(self.ours, self.compared) / getattr(self.theirs, self.compared) if self.theirs else None

    @property
    def met(self) -> bool:
        pairs = [(self.ratio, self.most), (self.ours.megabytes, self.most_megabytes)]
        return all(limit is None or (value is not None and value <= limit) for value, limit in pairs)


@dataclass(frozen=True)
class Bench:
    """One row's folder and settings."""

    binary: Path
    folder: Path
    scale: float
    runs: int
    extras: bool

    def size(self, usual: int) -> int:
        return max(1, round(usual * self.scale))

    def write(self, name: str, content: str | bytes) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def remove(self, *names: str) -> None:
        self.run(["rm", "-rf", *names])

    def run(self, command: Command, exits: Sequence[int] = (0,)) -> str:
        # With PYTHONDONTWRITEBYTECODE, for one, a Python peer would compile its packages again in every timed run.
        env = {name: value for name, value in os.environ.items() if not name.startswith(("GAUNTLET_", "PYTHON"))}
        env |= {"GAUNTLET_CACHE_DIR": str(self.folder / "cache"), "GAUNTLET_RUNNERS_DIR": str(runners())}
        words = [str(word) for word in command]
        done = subprocess.run(words, cwd=self.folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode not in exits:
            raise Broken(f"{' '.join(words)} exited with {done.returncode}\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def measure(self, command: Command, exits: Sequence[int] = (0,)) -> Cost:
        # A child of Python would start with Python's own peak, so a small program does the asking.
        timed: Command = [program("time", "time"), "-q", "-f", "%M", "-o", "peak", *command]
        start = time.perf_counter()
        self.run(timed, exits)
        return Cost(time.perf_counter() - start, int((self.folder / "peak").read_text()) * 1024 / 1e6)

    def apply(self, *arguments: str | int) -> Cost:
        return self.measure([self.binary, "plan", "apply", *arguments])

    def expect_cached(self, count: int, *arguments: str | int) -> None:
        nodes = json.loads(self.run([self.binary, "plan", "apply", "-o", "json", *arguments]))["nodes"]
        if (cached := sum(node["cached"] for node in nodes)) != count:
            raise Broken(f"{cached} nodes were cached, not {count}")

    def medians(self, *contenders: Callable[[], Cost], times: int = 1) -> list[Cost]:
        """They take turns, so that a change in the machine's load falls on all alike. Quick work takes more `times`."""
        rounds = [[contender() for contender in contenders] for _ in range(self.runs * times)]
        return [sorted(costs)[len(costs) // 2] for costs in zip(*rounds, strict=True)]

    @contextmanager
    def server(self, command: Command) -> Iterator[tuple[int, str]]:
        """Runs a program beside the block, and gives its process id and the first line that it prints."""
        words = [str(word) for word in command]
        with subprocess.Popen(
            words, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as process:
            try:
                assert process.stdout
                yield process.pid, process.stdout.readline().strip()
            finally:
                process.kill()

    def tiny_agent(self) -> Path:
        agent = self.folder / "agent" / "tiny"
        agent.parent.mkdir(exist_ok=True)
        self.run([program("gcc", "gcc libc6-dev"), "-O2", "-static", "-s", "-o", agent, FIXTURES / "tiny.c"])
        return agent


def runners() -> Path:
    return Path(os.environ.get("GAUNTLET_RUNNERS_DIR", KEPT / "runners"))


def program(name: str, packages: str) -> str:
    """Finds a program, installing these Debian packages if need be."""
    if shutil.which(name) is None and shutil.which("apt-get"):
        print(f"installing {packages}", file=sys.stderr)
        subprocess.run(["bash", "-c", f". .ci/lib.sh && apt_install {packages}"], cwd=REPO, check=False)
    if found := shutil.which(name):
        return found
    raise Broken(f"{name} is missing: install {packages}")


def python_with(requirement: str) -> Path:
    """An interpreter that has this package, in an environment kept between runs."""
    home = KEPT / requirement.replace("==", "-")
    python = home / "bin" / "python"
    if not (home / "complete").exists():
        print(f"installing {requirement}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        installer = ["uv", "pip", "install", "--compile-bytecode", "-p", str(python)]
        installer = installer if shutil.which("uv") else [str(python), "-m", "pip", "install"]
        subprocess.run([*installer, "-q", requirement], check=True)
        (home / "complete").touch()
    return python
