"""Runs a RAMPART suite for Gauntlet: `main.py SETTINGS.json`. Without an argument, describes the environment."""

import gc
import sys
from pathlib import Path


def main() -> int:
    # Starting up makes many objects and no garbage, so looking for some is a tenth of the time lost.
    gc.disable()
    from gauntlet_rampart import imports

    versions = imports.load_rampart()
    from gauntlet_rampart import session

    gc.freeze()
    gc.enable()
    if len(sys.argv) == 1:
        print(versions)
        return 0
    return session.run(Path(sys.argv[1]))


if __name__ == "__main__":
    sys.exit(main())
