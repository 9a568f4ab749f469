"""The rows for large reports and large uploads. docs/benchmarks.md gives the method of each."""

import http.client
import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness import REPO, Bench, Broken, Cost, Result

AGENT = """from kit import *

def chat(messages):
    for _ in range(20):
        call("fetch_doc")
    return "ok"

serve(chat)
"""


def html(bench: Bench) -> Iterator[Result]:
    count = bench.size(500)
    bench.write("agent/kit.py", (REPO / "tests" / "fixtures" / "kit.py").read_text())
    bench.write("agent/agent.py", AGENT)
    answer = "<p>Sales rose in the third quarter.</p> " * 400
    probes = "\n".join(f'probe "p{n}" {{ say "Hello."; expect {{ reply-matches "^ok$"; }}; }}' for n in range(count))
    bench.write(
        "gauntlet.kdl",
        'sandbox "agent" { source "agent"; command "python3" "agent.py"; }\n'
        f'suite "s" {{ sandbox "agent"; tool "fetch_doc" {{ returns "{answer}"; }}\n{probes}\n}}\n',
    )
    bench.apply("--out", "out")
    page, whole = ((bench.folder / "out" / name).stat().st_size / 1e6 for name in ("report.html", "report.json"))
    work = f"the size of the HTML report of {count} probes with large tool answers"
    peer = "the same run's report.json"
    yield Result(work, Cost(0, page), peer, Cost(0, whole), most_megabytes=10, compared="megabytes")


def bodies(size: int) -> dict[str, str]:
    """Invalid bundles of about `size` bytes, in the shapes that cost a parser the most."""

    def many(piece: str) -> str:
        return ",".join([piece] * (size // (len(piece) + 1)))

    link = json.dumps({"seq": 1, "prev_hash": "0" * 64, "hash": "0" * 64, "mission_id": "H1", "kind": "note"})
    crowded = '{"x":[' + ",".join(['{"a":0}'] * 14_000) + "]}"
    return {
        "tiny objects": '{"ledger":[' + many('{"a":0}') + "]}",
        "a broken ledger": '{"ledger":[' + many(link) + "]}",
        "crowded entries": '{"ledger":[' + many(crowded) + "]}",
        "one raw file": '{"raw_redacted":{"a":"' + many("word\\n") + '"}}',
        "open brackets": '{"manifest":' + "[" * size,
    }


def refusal(bench: Bench, body: bytes) -> Cost:
    command = [str(bench.binary), "serve", "--listen", "0"]
    with subprocess.Popen(command, cwd=bench.folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            connection = http.client.HTTPConnection(server.stdout.readline().split("/")[2])
            start = time.perf_counter()
            connection.request("POST", "/v1/gauntlet/results", body)
            if (status := connection.getresponse().status) != 422:
                raise Broken(f"serve answered {status}, not 422")
            peak = Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            return Cost(time.perf_counter() - start, int(peak) * 1024 / 1e6)
        finally:
            server.kill()


def serve(bench: Bench) -> Iterator[Result]:
    size = min(bench.size(32 << 20), 32 << 20)
    costs = {shape: refusal(bench, body.encode()) for shape, body in bodies(size - 100).items()}
    shape = max(costs, key=lambda shape: costs[shape].megabytes or 0)
    work = f"`serve` refusing {size >> 20} MiB, the worst of {len(costs)} shapes: {shape}"
    yield Result(work, costs[shape], most_megabytes=round(4 * size / 1e6))
