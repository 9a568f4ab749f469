# What the tests of the native sandbox run inside it, and what installs `requirements`.
set -euo pipefail
. .ci/lib.sh

apt_install wget
pip_install uv
