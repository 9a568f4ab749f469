# The clients that must work unchanged in a sandbox, and a real model to put behind the broker.
set -euo pipefail
. .ci/lib.sh

apt_install curl iproute2 python3
[ -x /usr/bin/node ] || apt_install nodejs
[ -x /usr/bin/java ] || apt_install default-jre-headless

# For the Python that a sandbox sees, which need not be the one on PATH.
packages="$TOOLS/openai-3.76.1-mcp-2.4.1"
if [ ! -d "$packages" ]; then
    pip_install pip
    rm -rf "$packages.part"
    "$TOOLS/python/bin/pip" install -q --disable-pip-version-check --target "$packages.part" --only-binary :all: \
        --python-version "$(/usr/bin/python3 -c 'import platform; print(platform.python_version())')" \
        openai==3.76.1 mcp==2.4.1
    mv "$packages.part" "$packages"
fi

conda_install llama.cpp llama-server
weights="$TOOLS/SmolLM2-135M-Instruct.gguf"
if [ ! -f "$weights" ]; then
    pip_install gguf huggingface_hub
    "$TOOLS/python/bin/python" tests/fixtures/witness/to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct "$weights.part"
    mv "$weights.part" "$weights"
fi
