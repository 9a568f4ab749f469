# What packs the wheel, here and in the release workflow.
set -euo pipefail
. .ci/lib.sh

pip_install maturin==1.17.0
