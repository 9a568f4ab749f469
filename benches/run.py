#!/usr/bin/env python3
"""Runs each benchmark beside its peer, and prints a Markdown table. Exits 1 if a target is missed or a row breaks."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from big_reports import html, serve
from dojo import agentdojo
from harness import REPO, Bench, Broken, Cost, Result
from hijacking import hijack
from inputs import folders, patterns
from models import catalogue
from pods import pods
from rows import images, rampart, sandboxes, tasks, trials, waiting
from workspaces import watching, workspaces

ROWS = {
    row.__name__: row
    for row in (catalogue, tasks, sandboxes, trials, rampart, waiting, images, folders, patterns, html, serve)
    + (hijack, agentdojo, workspaces, watching, pods)
}


def release_build() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--message-format", "json-render-diagnostics"]
    messages = subprocess.run(command, cwd=REPO, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return Path(next(filter(None, (json.loads(message).get("executable") for message in messages))))


def shown(cost: Cost | None) -> str:
    if cost is None:
        return ""
    time = f"{cost.seconds * 1000:.0f} ms" if cost.seconds < 1 else f"{cost.seconds:.2f} s"
    size = "" if cost.megabytes is None else f"{cost.megabytes:.{1 if cost.megabytes < 10 else 0}f} MB"
    calls = "" if cost.calls is None else f"{cost.calls} model call{'s' * (cost.calls != 1)}"
    return ", ".join(filter(None, [time if cost.seconds else "", size, calls]))


def line(result: Result) -> str:
    targets = [f"≤ {limit:g}{unit}" for limit, unit in [(result.most, "×"), (result.most_megabytes, " MB")] if limit]
    target = f"{', '.join(targets)}: {'met' if result.met else 'MISSED'}" if targets else ""
    ratio = "" if result.ratio is None else f"{result.ratio:.3g}×"
    return f"| {result.work} | {shown(result.ours)} | {result.peer} | {shown(result.theirs)} | {ratio} | {target} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of: {', '.join(ROWS)} (default: all)")
    parser.add_argument("--binary", type=Path, help="the gauntlet to measure (default: a fresh release build)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size, as in 10 or 0.1 (default: 1)")
    parser.add_argument("--runs", type=int, default=3, help="how many runs each median is taken from (default: 3)")
    parser.add_argument("--no-extras", action="store_true", help="leave out Docker and Inspect AI, which set no target")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row is named {', '.join(sorted(unknown))}; there are {', '.join(ROWS)}")
    if options.scale <= 0 or options.runs < 1:
        parser.error("--scale and --runs must be positive")
    binary = options.binary.resolve() if options.binary else release_build()

    print(f"{os.cpu_count()} cores, {platform.machine()}, Linux {platform.release()}, median of {options.runs}\n")
    print("| work | Gauntlet | peer | its cost | ratio | target |\n" + "| --- " * 6 + "|", flush=True)
    good = True
    for name in options.rows or ROWS:
        with tempfile.TemporaryDirectory(prefix="gauntlet-bench-") as folder:
            try:
                for result in ROWS[name](
                    Bench(binary, Path(folder), options.scale, options.runs, not options.no_extras)
                ):
                    print(line(result), flush=True)
                    good &= result.met
            except (Broken, subprocess.CalledProcessError) as error:
                print(f"{name} broke: {error}", file=sys.stderr)
                good = False
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
