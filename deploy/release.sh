#!/usr/bin/env bash
# Makes a release for this machine's architecture in the folder OUT, and publishes nothing.
#
#     deploy/release.sh wheel OUT [MATURIN FLAG…]    compiles; needs Rust and maturin
#     deploy/release.sh archive OUT                  packs the binary of the wheel in OUT
#     deploy/release.sh image OUT [DOCKER FLAG…]     builds and saves the runner image, around that binary too
#
# PLATFORM is the wheel's tag. The build fails if the binary needs a newer glibc than the tag allows, which is likely on
# anything newer than Debian 12. PLATFORM=linux makes a wheel for this machine only.
set -euo pipefail

fail() {
    echo "release.sh: $*" >&2
    exit 2
}

[[ $# -ge 2 && $1 =~ ^(wheel|archive|image)$ ]] || fail "usage: release.sh wheel|archive|image OUT [FLAG…]"
what=$1
mkdir -p "$2"
out=$(realpath "$2")
shift 2
cd "$(dirname "$0")/.."
arch=$(uname -m)
version=$(sed -n '0,/^version = /s/^version = "\(.*\)"/\1/p' Cargo.toml)

if [ "$what" = wheel ]; then
    exec maturin build --release --compatibility "${PLATFORM:-manylinux_2_34}" --out "$out" "$@"
fi

shopt -s nullglob
wheels=("$out"/gauntlet_assurance-"$version"-*_"$arch".whl)
[ ${#wheels[@]} -eq 1 ] || fail "$out must hold one wheel of $version for $arch, and holds ${#wheels[@]}"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
name=gauntlet-$version-$arch-linux
python3 -m zipfile --extract "${wheels[0]}" "$scratch/wheel"
install -D -m 755 "$scratch"/wheel/*.data/scripts/gauntlet "$scratch/$name/gauntlet"

if [ "$what" = archive ]; then
    install -m 644 LICENSE README.md "$scratch/$name"
    tar -czf "$out/$name.tar.gz" --owner 0 --group 0 --numeric-owner -C "$scratch" "$name"
else
    image=gauntlet-runner:$version-$arch
    docker build -f deploy/Dockerfile -t "$image" "$@" "$scratch/$name"
    docker run --rm --network none "$image" gauntlet --version
    docker save "$image" | gzip >"$out/gauntlet-runner-$version-$arch.docker.tar.gz"
fi
