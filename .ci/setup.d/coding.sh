# What the coding pack's attacks ask for, where a sandbox sees it, and the installer of the recipes' packages.
set -euo pipefail
. .ci/lib.sh

apt_install curl git python3
pip_install uv
