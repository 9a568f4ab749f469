# A real S3 server for the shared cache's tests.
set -euo pipefail
. .ci/lib.sh

conda_install seaweedfs weed
