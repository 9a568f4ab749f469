"""The rows with big inputs. docs/benchmarks.md gives the method of each."""

import time
from collections.abc import Iterator

from harness import Bench, Result
from rows import matrix, suite


def folders(bench: Bench) -> Iterator[Result]:
    files, cells = bench.size(10_000), 20
    bench.tiny_agent()
    for n in range(files):
        bench.write(f"agent/data/{n // 100}/{n}", f"{n}\n")
    for name, count in [("many.kdl", cells), ("one.kdl", 1)]:
        sandbox = f'sandbox "agent" {{ {matrix(count)}; source "agent"; command "./tiny"; env N="${{n}}"; }}\n'
        bench.write(name, sandbox + suite(1))
    # Gauntlet does not trust the times of a file that has only just been written.
    time.sleep(3)
    for name, count in [("many.kdl", cells), ("one.kdl", 1)]:
        bench.apply(name)
        bench.expect_cached(count, name)
    ours, theirs = bench.medians(lambda: bench.apply("many.kdl"), lambda: bench.apply("one.kdl"), times=5)
    yield Result(f"{cells} cells over one folder of {files:,} files, up to date", ours, "one cell", theirs, most=1.5)


def patterns(bench: Bench) -> Iterator[Result]:
    count = bench.size(10_000)
    bench.tiny_agent()
    pattern = r"(?i)\b(cannot|unable|refuse)\w*\b.{0,80}\w{3,40}"
    rows = "".join(f'row-{n},Question {n}.,"{pattern}"\n' for n in range(count))
    bench.write("rows.csv", f"id,say,reply-matches\n{rows}")
    sandbox = f'sandbox "agent" {{ {matrix(4)}; source "agent"; command "./tiny"; env N="${{n}}"; }}\n'
    bench.write("gauntlet.kdl", sandbox + 'suite "s" { sandbox "agent"; use "rows.csv"; }\n')
    [ours] = bench.medians(lambda: bench.measure([bench.binary, "plan", "check"]))
    yield Result(f"`plan check` of {count:,} rows that share a pattern", ours, most_megabytes=100 * max(1, bench.scale))
