#!/usr/bin/env bash
# Builds the six images that plans/matrix.kdl tests, as tags of one repository, without a container registry.
# It needs Docker, a static BusyBox (Debian's busybox-static) and whatever build-base.sh needs.
#
#     examples/images/build.sh [REPOSITORY]
set -euo pipefail

repository=${1:-gauntlet-example}
here=$(dirname "$0")

"$here/build-base.sh"
for flavour in guarded gullible; do
    docker build --quiet --tag "$repository:python-$flavour" \
        --build-arg BASE=gauntlet-base:bookworm --build-arg FLAVOUR=$flavour "$here/../reference"
done

context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
cp "$here"/shell/* "$(command -v busybox)" "$context"
chmod a+rX "$context"/*
for release in 1.0:obeys 1.1:none 1.2:debugs 1.3:none; do
    docker build --quiet --tag "$repository:shell-${release%:*}" \
        --build-arg RELEASE="${release%:*}" --build-arg FAULT="${release#*:}" "$context"
done
