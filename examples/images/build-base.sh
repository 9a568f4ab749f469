#!/usr/bin/env bash
# Makes the local image gauntlet-base:bookworm, a real Debian root with Python, without a container registry.
# It needs root (for debootstrap) and Docker, and does nothing if the image is already there.
set -euo pipefail

image=gauntlet-base:bookworm
docker image inspect "$image" >/dev/null 2>&1 && exit 0

as_root=()
[ "$(id -u)" -eq 0 ] || as_root=(sudo)
work=$(mktemp -d)
trap '"${as_root[@]}" rm -rf --one-file-system "$work"' EXIT
root=$work/root

# OpenShell's supervisor needs ip, nsenter, bash and a user other than root.
"${as_root[@]}" env PATH="$PATH:/usr/sbin:/sbin" debootstrap --variant=minbase \
    --include=python3,ca-certificates,curl,iproute2,util-linux,bash \
    bookworm "$root" "${DEBIAN_MIRROR:-http://deb.debian.org/debian}" >"$work/log" || { tail "$work/log" >&2; exit 1; }
"${as_root[@]}" chroot "$root" useradd --create-home --uid 1000 sandbox
"${as_root[@]}" chroot "$root" ln -s python3 /usr/bin/python
"${as_root[@]}" chroot "$root" sh -c 'rm -rf /var/cache/apt/* /var/lib/apt/lists/* /usr/share/doc/* /usr/share/info/* \
    /usr/share/locale/* /usr/share/man/* && : >/etc/resolv.conf && echo localhost >/etc/hostname'

"${as_root[@]}" tar -C "$root" --numeric-owner -c . | docker import \
    --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
    --change 'ENV LANG=C.UTF-8' --change 'CMD ["bash"]' - "$image" >/dev/null
