# A browser and a terminal to look at reports in, and linters for the CI examples.
set -euo pipefail
. .ci/lib.sh

apt_install chromium tmux curl iproute2
conda_install actionlint
pip_install check-jsonschema==0.39.0
