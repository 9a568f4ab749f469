# What the tests of the native sandbox run inside it.
set -euo pipefail
. .ci/lib.sh

apt_install wget
