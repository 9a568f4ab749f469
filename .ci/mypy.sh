# Type-checks all Python but the tests'. Each folder is a program of its own.
set -euo pipefail
. .ci/lib.sh

for program in $(git ls-files '*.py' | grep -vE '^(tests|src/suite/rampart)/' | xargs -n1 dirname | sort -u); do
    echo "$program"
    PYTHONPATH=$TOOLS/sdks MYPYPATH=$program mypy --strict --python-version 3.11 "$program"/*.py
done
mypy --config-file src/suite/rampart/python/mypy.ini --python-executable "$TOOLS/rampart/bin/python"
