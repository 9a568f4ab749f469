# What the command suites' tests run, and the types that the RAMPART runner is checked against in .ci/mypy.sh.
set -euo pipefail
. .ci/lib.sh

command -v curl >/dev/null || apt_install curl
command -v node >/dev/null || conda_install nodejs node

pins=$(grep -E '^(rampart|pytest|pytest-asyncio|pluggy|iniconfig|packaging|typing-extensions)==' src/suite/rampart/python/requirements.txt)
if [ "$(cat "$TOOLS/rampart/pins" 2>/dev/null)" != "$pins" ]; then
    python3 -m venv --clear "$TOOLS/rampart"
    "$TOOLS/rampart/bin/pip" install -q --disable-pip-version-check --no-deps -r <(echo "$pins")
    echo "$pins" >"$TOOLS/rampart/pins"
fi
