"""The rows with big inputs. docs/benchmarks.md gives the method of each."""

import http.client
import re
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from harness import FIXTURES, Bench, Broken, Cost, Result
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


def html(bench: Bench) -> Iterator[Result]:
    count = bench.size(500)
    bench.write("agent/agent.py", (FIXTURES / "reader.py").read_bytes())
    answer = " ".join(f"Line {n} of a long report." for n in range(600))
    probes = "".join(f'probe "p{n}" {{ say "Report {n}"; expect {{ called "fetch_doc"; }}; }}\n' for n in range(count))
    sandbox = 'sandbox "agent" { source "agent"; command "python3" "agent.py"; }\n'
    bench.write(
        "gauntlet.kdl",
        sandbox + f'suite "s" {{ sandbox "agent"; tool "fetch_doc" {{ returns "{answer}"; }}\n{probes}}}',
    )
    bench.apply("--out", "out")
    page, data = (
        Cost(0, (bench.folder / "out" / name).stat().st_size / 1e6) for name in ("report.html", "report.json")
    )
    work = f"the HTML report of {count:,} passing probes with large tool answers"
    yield Result(work, page, "their JSON report", data, most_megabytes=10 * max(1, bench.scale), compared="megabytes")


def serve(bench: Bench) -> Iterator[Result]:
    size = 32 << 20
    # As a tree of values, a list of tiny objects takes the most memory for each byte.
    body = b'{"ledger":[' + b'{"a":0},' * (size // 8 - 2) + b"{}]}"
    with bench.server([bench.binary, "serve", "--listen", 0]) as (pid, line):
        url = urlsplit(line.split()[-1])
        connection, start = http.client.HTTPConnection(url.netloc), time.perf_counter()
        connection.request("POST", url.path, body)
        status, seconds = connection.getresponse().status, time.perf_counter() - start
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    if not peak or status not in range(400, 500):
        raise Broken(f"the server answered {status}")
    ours, theirs = Cost(seconds, int(peak[1]) * 1024 / 1e6), Cost(0, len(body) / 1e6)
    yield Result("`serve`, refusing a body of 32 MiB", ours, "the body", theirs, most=4, compared="megabytes")
