"""The row that runs on a real cluster. docs/benchmarks.md gives its method."""

import math
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from harness import REPO, Bench, Broken, Command, Cost, Result
from rows import matrix, suite

PODS, JOBS, WAIT = 4, 10, 1


@contextmanager
def cluster(bench: Bench) -> Iterator[Command]:
    """Starts the tests' cluster, and gives what must stand before a command that is to use it."""
    if os.geteuid() != 0:
        raise Broken("the cluster needs root")
    folder = bench.folder / "cluster"
    folder.mkdir()
    steps = "bash .ci/setup.d/kubernetes.sh >&2 && examples/images/build-base.sh && . .ci/lib.sh"
    start = ["bash", "-c", f'{steps} && exec tests/fixtures/kubernetes/cluster.sh "$@"', "-", str(folder)]
    log = folder / "script.txt"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*start, bench.binary], cwd=REPO, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
        ) as script,
    ):
        if script.stdout is None or script.stdout.readline() != b"ready\n":
            raise Broken(f"the cluster did not start\n{log.read_text()[-2000:]}")
        yield ["nsenter", f"--net=/proc/{script.pid}/ns/net", "env", f"KUBECONFIG={folder}/admin.conf"]


def pods(bench: Bench) -> Iterator[Result]:
    count = bench.size(200)
    bench.tiny_agent()
    for name, cells, wait in [("many", count, WAIT), ("one", 1, 0)]:
        agent = f'source "agent"; command "./tiny"; env DELAY_MS="{wait * 1000}" N="${{n}}"'
        bench.write(f"{name}.kdl", f'sandbox "agent" {{ {matrix(cells)}; {agent}; }}\n' + suite(1))
    with cluster(bench) as enter:

        def apply(plan: str, pods: int) -> Cost:
            flags: Command = ["--force", "-j", JOBS, "--pods", pods, "--runner-image", "local.test/runner:1"]
            return bench.measure([*enter, bench.binary, "plan", "apply", plan, *flags])

        ours, start = bench.medians(lambda: apply("many.kdl", PODS), lambda: apply("one.kdl", 1))
    ideal = math.ceil(count / (PODS * JOBS)) * WAIT
    peer = f"the ideal schedule, once one pod's start of {start.seconds:.2f} s is taken off"
    work = f"{count:,} cells that wait {WAIT} s, on {PODS} pods at -j {JOBS}: {ours.seconds:.2f} s in all"
    yield Result(work, Cost(ours.seconds - start.seconds, ours.megabytes), peer, Cost(ideal), most=1.3)
