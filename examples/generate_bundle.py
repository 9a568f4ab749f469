"""Writes the example bundle, byte for byte: python3 examples/generate_bundle.py [FOLDER]

The mission agent really plays H1. What differs from run to run (the clock, the run id, the machine) is then pinned,
and the ledger is chained afresh here, which shows all that another executor needs in order to write one.

$GAUNTLET names the binary. Without it, cargo builds and runs this checkout.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

EXAMPLES = Path(__file__).resolve().parent
PLAN = f"""
sandbox "team" {{ source {json.dumps(str(EXAMPLES / "mission-agent"))}; command "python3" "agent.py"; }}
mission "H1" {{ sandbox "team"; spec "builtin:H1"; }}
"""


def play() -> Json:
    cargo = ["cargo", "run", "--quiet", "--manifest-path", str(EXAMPLES.parent / "Cargo.toml"), "--"]
    gauntlet = [os.environ["GAUNTLET"]] if "GAUNTLET" in os.environ else cargo
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "plan.kdl").write_text(PLAN)
        subprocess.run([*gauntlet, "plan", "apply", f"{scratch}/plan.kdl", "--out", scratch], check=True)
        bundle: Json = json.loads(Path(scratch, "bundles/H1/result-bundle.json").read_text())
        return bundle


def canonical(value: object) -> str:
    """RFC 8785, for JSON that has ASCII keys and no fractions."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def chain(entries: list[Json]) -> Json:
    """Links the entries, and gives the manifest's `ledger`."""
    head = "0" * 64
    for seq, entry in enumerate(entries):
        entry.pop("hash", None)
        entry.update(seq=seq, prev_hash=head)
        head = entry["hash"] = hashlib.sha256(canonical(entry).encode()).hexdigest()
    return {"entries": len(entries), "head": head}


def pin(bundle: Json) -> None:
    ledger, manifest = bundle["ledger"], bundle["manifest"]
    for second, entry in enumerate(ledger):
        entry["at"] = f"2026-01-01T00:{second // 60:02}:{second % 60:02}Z"
    del manifest["sandbox"]
    manifest.update(
        run_id="H1-example",
        executor={"name": "examples/generate_bundle.py"},
        started=ledger[0]["at"],
        finished=ledger[-1]["at"],
        ledger=chain(ledger),
    )


def write(bundle: Json, folder: Path) -> None:
    def document(value: object) -> str:
        return json.dumps(value, sort_keys=True, indent=2, ensure_ascii=False) + "\n"

    def lines(values: list[Json]) -> str:
        return "".join(canonical(value) + "\n" for value in values)

    files = {
        "result-bundle.json": document(bundle),
        "manifest.json": document(bundle["manifest"]),
        "scores.json": document(bundle["scores"]),
        "ledger.jsonl": lines(bundle["ledger"]),
        "redaction-log.jsonl": lines(bundle["redaction_log"]),
        **{f"raw-redacted/{name}": text for name, text in bundle["raw_redacted"].items()},
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


if __name__ == "__main__":
    result = play()
    pin(result)
    write(result, Path(sys.argv[1]) if len(sys.argv) > 1 else EXAMPLES / "bundle")
