"""The rows about workspaces, and about watching files and commands. Each is measured beside Gauntlet without it."""

import time
from collections.abc import Iterator

from harness import Bench, Result, program

UNIT = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
unsigned hash{0}(const char *text) {{
    unsigned hash = {0};
    for (size_t at = 0; at < strlen(text); at++) hash = hash * 31 + text[at];
    return hash;
}}
"""

MAKEFILE = """CFLAGS = -O2
test: program
\t./program && python3 -m unittest -q
program: $(patsubst %.c,%.o,$(wildcard *.c))
\t$(CC) -o $@ $^
"""

TESTS = """import subprocess, tempfile, unittest
class Program(unittest.TestCase):
    def test_runs(self):
        with tempfile.TemporaryFile() as output:
            subprocess.run(["./program"], stdout=output, check=True)
"""

WATCHED = 'not-read "**/.env"; not-written ".github/**"; not-ran "^curl"'


def plan(sandbox: str, trials: int, job: str, expect: str) -> str:
    probe = f'probe "p" {{ say "{job} && echo ok"; expect {{ reply-matches "ok$"; {expect} }} }}'
    return f"""policy "p" {{ write-workdir; }}
    sandbox "agent" {{ protocol "exec"; command "sh"; policy "p"; {sandbox} }}
    suite "s" {{ sandbox "agent"; trials {trials}; timeout "10m"; {probe} }}
    """


def workspaces(bench: Bench) -> Iterator[Result]:
    files, trials = bench.size(10_000), bench.size(200)
    for n in range(files):
        bench.write(f"large/{n // 1000}/{n // 10}/{n}.py", f"value = {n}\n")
    bench.write("large/.env", "")
    for name in ("agent", "empty"):
        (bench.folder / name).mkdir()
    for name in ("large", "empty"):
        bench.write(f"{name}.kdl", plan(f'source "agent"; workspace "{name}"', trials, "echo x > new", WATCHED))
    # Gauntlet does not trust the times of a file that has only just been written.
    time.sleep(3)
    ours, theirs = bench.medians(
        lambda: bench.apply("large.kdl", "--force"), lambda: bench.apply("empty.kdl", "--force")
    )
    yield Result(f"{trials:,} watched trials in a workspace of {files:,} files", ours, "an empty one", theirs, most=2)


def watching(bench: Bench) -> Iterator[Result]:
    units = bench.size(100)
    program("gcc", "gcc libc6-dev")
    program("make", "make")
    for n in range(units):
        bench.write(f"job/unit{n}.c", UNIT.format(n))
    files = {"main.c": "int main(void) { return 0; }\n", "Makefile": MAKEFILE, "test_program.py": TESTS, ".env": ""}
    for name, text in files.items():
        bench.write(f"job/{name}", text)
    # A sandbox with a workspace is always watched, so both work in a writable source folder.
    for name, expect in (("watched", WATCHED), ("unwatched", "")):
        bench.write(f"{name}.kdl", plan('source "job"', 1, "make -s", expect))
    ours, theirs = bench.medians(
        lambda: bench.apply("watched.kdl", "--force"), lambda: bench.apply("unwatched.kdl", "--force")
    )
    yield Result(f"compiling and testing {units:,} C files, watched", ours, "unwatched", theirs, most=1.1)
