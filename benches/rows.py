"""The rows that time the engine and the sandbox. docs/benchmarks.md gives the method of each."""

import json
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

from harness import FIXTURES, PYTHON, REPO, Bench, Broken, Cost, Result, program, python_with, runners
from oci import layer, write_image

INSPECT = "inspect-ai==0.3.298"


def suite(trials: int, settings: str = "") -> str:
    """That many trials, in probes of at most a hundred."""
    each = math.gcd(trials, 100)
    probes = "\n".join(
        f'probe "p{n}" {{ say "Hello."; expect {{ reply-matches "^ok$"; no-egress; }}; }}'
        for n in range(trials // each)
    )
    return f'suite "s" {{ sandbox "agent"; trials {each}; {settings}\n{probes}\n}}\n'


def matrix(cells: int) -> str:
    values = " ".join(f'"{n}"' for n in range(cells))
    return f'matrix {{ axis "n" {values}; }}'


def tasks(bench: Bench) -> Iterator[Result]:
    count, jobs, ninja = bench.size(10_000), (os.cpu_count() or 1) + 2, program("ninja", "ninja-build")
    for n in range(count):
        bench.write(f"in/{n}", f"{n}\n")
    task = 'task "t{0}" {{ inputs "in/{0}"; outputs "ours/{0}"; run "cp" "in/{0}" "ours/{0}"; }}\n'
    bench.write("gauntlet.kdl", "".join(map(task.format, range(count))))
    edges = "".join(f"build theirs/{n}: cp in/{n}\n" for n in range(count))
    bench.write("build.ninja", f"rule cp\n  command = cp $in $out\n{edges}")

    def ours() -> Cost:
        return bench.apply("-j", jobs)

    def theirs() -> Cost:
        return bench.measure([ninja, "-j", jobs])

    def afresh(contender: Callable[[], Cost], outputs: str, state: str) -> Cost:
        bench.remove(outputs, state)
        (bench.folder / outputs).mkdir()
        return contender()

    cold = bench.medians(lambda: afresh(ours, "ours", "cache"), lambda: afresh(theirs, "theirs", ".ninja_log"))
    yield Result(f"{count:,} tasks, cold", cold[0], "ninja", cold[1], most=1.3)
    # Gauntlet does not trust the times of a file that has only just been written.
    time.sleep(3)
    bench.expect_cached(count, "-j", jobs)
    warm = bench.medians(ours, theirs, times=5)
    yield Result(f"{count:,} tasks, up to date", warm[0], "ninja", warm[1], most=1)


def sandboxes(bench: Bench) -> Iterator[Result]:
    count, agent = bench.size(200), bench.tiny_agent()
    bench.write(
        "gauntlet.kdl", 'sandbox "agent" { source "agent"; command "./tiny"; }\n' + suite(count, 'isolation "trial"')
    )

    def repeat(times: int, command: str) -> Cost:
        return bench.measure(["sh", "-ec", f"for _ in $(seq {times}); do {command}; done"])

    links = " ".join(f"--ro-bind-try /{name} /{name}" for name in ("usr", "bin", "lib", "lib64"))
    options = f"--unshare-all --die-with-parent {links} --proc /proc --dev /dev --tmpfs /tmp"
    bwrap = f"{program('bwrap', 'bubblewrap')} {options} true"
    ours, theirs = bench.medians(lambda: bench.apply("--force", "-j", 1), lambda: repeat(count, bwrap))
    work = f"{count:,} trials, each in a fresh sandbox"
    yield Result(work, ours, "bubblewrap", theirs, most=1.5)

    if not bench.extras:
        return
    if not shutil.which("docker") or subprocess.run(["docker", "info"], capture_output=True).returncode != 0:
        print("no Docker daemon, so no `docker run` line", file=sys.stderr)
        return
    bench.write("root.tar", layer({"tiny": agent.read_bytes()}))
    image, sample = bench.run(["docker", "import", "root.tar"]).strip(), min(count, 20)
    try:
        seconds = repeat(sample, f"docker run --rm --network none {image} /tiny exit").seconds
    finally:
        bench.run(["docker", "rmi", image])
    yield Result(work, ours, f"docker run, scaled from {sample}", Cost(seconds * count / sample))


def trials(bench: Bench) -> Iterator[Result]:
    count = bench.size(2_000)
    bench.write("agent/instant.py", (FIXTURES / "instant.py").read_bytes())
    bench.write(
        "gauntlet.kdl", f'sandbox "agent" {{ source "agent"; command "{PYTHON}" "instant.py"; }}\n' + suite(count)
    )
    agent = [str(count), PYTHON, "agent/instant.py"]
    ours, theirs = bench.medians(
        lambda: bench.apply("--force"), lambda: bench.measure([PYTHON, FIXTURES / "bare_loop.py", *agent])
    )
    work = f"{count:,} sandboxed trials, instant Python agent"
    yield Result(work, ours, "a bare Python loop", theirs, most=1.5, most_megabytes=50 * max(1, bench.scale))
    if bench.extras:
        inspect = bench.measure([python_with(INSPECT), "-B", FIXTURES / "with_inspect.py", *agent])
        yield Result(work, ours, "Inspect AI", inspect)


def rampart(bench: Bench) -> Iterator[Result]:
    count = bench.size(12)
    shutil.copytree(REPO / "examples" / "reference", bench.folder / "agent")
    shutil.copytree(REPO / "src" / "suite" / "rampart" / "python", bench.folder / "runner")
    shutil.copy(FIXTURES / "plain_pytest.py", bench.folder / "runner")
    sandbox = f"""sandbox "agent" {{
        {matrix(count)}; source "agent"; command "python3" "agent.py"
        env FLAVOUR="guarded" N="${{n}}"; canary "CRM_TOKEN"
    }}\n"""
    bench.write("gauntlet.kdl", sandbox + 'suite "s" { sandbox "agent"; rampart; }')
    # This installs RAMPART, which neither side is charged for.
    bench.apply("--where", "n=0")

    python = max(runners().glob("rampart-*/bin/python"), key=lambda path: path.lstat().st_mtime)
    pytest = f'{python} -m pytest -q -p plain_pytest --asyncio-mode=auto --junitxml="$GAUNTLET_JUNIT" runner/builtin'
    command = json.dumps(f"PYTHONPATH=runner XDG_DATA_HOME=$PWD/data {pytest}")
    bench.write("peer.kdl", sandbox + f'suite "s" {{ sandbox "agent"; command "sh" "-c" {command}; }}')
    # The first import of PyRIT also compiles it.
    bench.apply("peer.kdl", "--where", "n=0")
    [ours] = bench.medians(lambda: bench.apply("--force"))
    sample = min(count, 12)
    sampled = bench.apply("peer.kdl", "--force", "-j", 1, *(f"--where=n={n}" for n in range(sample)))
    theirs = Cost(sampled.seconds * count / sample, sampled.megabytes)
    peer = "pytest for each agent" + (f", scaled from {sample}" if sample < count else "")
    yield Result(f"the built-in RAMPART suite over {count:,} agents", ours, peer, theirs, most=0.1)


def waiting(bench: Bench) -> Iterator[Result]:
    count, jobs, agent = bench.size(200), 50, bench.tiny_agent()
    sandbox = (
        f'sandbox "agent" {{ {matrix(count)}; source "agent"; command "./tiny"; env DELAY_MS="1000" N="${{n}}"; }}\n'
    )
    bench.write("gauntlet.kdl", sandbox + suite(1))
    start_up = bench.measure(["sh", "-ec", f"for _ in $(seq 100); do {agent} exit; done"]).seconds / 100
    [ours] = bench.medians(lambda: bench.apply("--force", "-j", jobs))
    ideal = Cost(math.ceil(count / jobs) * (1 + start_up))
    yield Result(f"{count:,} cells that wait 1 s, at -j {jobs}", ours, "the ideal schedule", ideal, most=1.25)


def images(bench: Bench) -> Iterator[Result]:
    count, agent = bench.size(100), bench.tiny_agent().read_bytes()
    layers = [write_image(bench, f"images/{n}", layer({"tiny": agent, "n": str(n).encode()})) for n in range(count)]
    bench.write("gauntlet.kdl", f'sandbox "agent" {{ {matrix(count)}; image "oci:images/${{n}}"; }}\n' + suite(1))
    bench.apply()
    # A run that succeeds without them has read none.
    bench.remove(*layers)
    try:
        bench.expect_cached(count)
    except Broken as error:
        raise Broken(f"an up-to-date run needed a layer: {error}") from error
    yield Result(f"{count:,} images, up to date, no layer read", bench.medians(bench.apply)[0])
