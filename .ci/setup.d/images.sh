# A real registry, and what the test images are built from.
set -euo pipefail
. .ci/lib.sh

apt_install busybox-static debootstrap docker-registry zstd
examples/images/build-base.sh
