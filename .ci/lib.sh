# Installers for .ci/run and the scripts in .ci/setup.d. Each does nothing when its packages are already there.

export TOOLS="${GAUNTLET_CI_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/gauntlet-ci}"
mkdir -p "$TOOLS/bin"
case ":$PATH:" in *":$TOOLS/bin:"*) ;; *) export PATH="$TOOLS/bin:$PATH:/usr/sbin" ;; esac

# Debian packages.
apt_install() {
    local package missing=() root=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -eq 0 ] && return
    [ "$(id -u)" -eq 0 ] || root=(sudo)
    "${root[@]}" apt-get update -qq
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# A conda-forge package, and the programs of it to put on PATH: conda_install PACKAGE [PROGRAM…]
conda_install() {
    local package=$1 prefix="$TOOLS/conda/$1" program
    shift
    if [ ! -e "$prefix/.complete" ]; then
        rm -rf "$prefix"
        micromamba create -q -y -p "$prefix" -c conda-forge "$package"
        touch "$prefix/.complete"
    fi
    for program in "${@:-$package}"; do ln -sf "$prefix/bin/$program" "$TOOLS/bin/"; done
}

# PyPI packages, into one environment. A program with a package's name goes on PATH.
pip_install() {
    local package
    [ -x "$TOOLS/python/bin/pip" ] || python3 -m venv "$TOOLS/python"
    "$TOOLS/python/bin/pip" install -q --disable-pip-version-check "$@"
    for package in "${@%%[=<>]*}"; do
        if [ -x "$TOOLS/python/bin/$package" ]; then ln -sf "$TOOLS/python/bin/$package" "$TOOLS/bin/"; fi
    done
}
