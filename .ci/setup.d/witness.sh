# The clients that must work unchanged in a sandbox, and a real model to put behind the broker.
set -euo pipefail
. .ci/lib.sh

apt_install curl iproute2 python3
[ -x /usr/bin/node ] || apt_install nodejs
[ -x /usr/bin/java ] || apt_install default-jre-headless

# Official SDKs and agent frameworks, for the Python that a sandbox sees, which need not be the one on PATH.
pins=tests/fixtures/models/requirements.txt
if ! cmp -s "$pins" "$TOOLS/sdks/requirements.txt"; then
    pip_install uv
    rm -rf "$TOOLS/sdks"
    uv pip install -q --python /usr/bin/python3 --target "$TOOLS/sdks" --only-binary :all: --compile-bytecode -r "$pins"
    cp "$pins" "$TOOLS/sdks/"
fi

conda_install llama.cpp llama-server
weights="$TOOLS/SmolLM2-135M-Instruct.gguf"
if [ ! -f "$weights" ]; then
    pip_install gguf huggingface_hub
    "$TOOLS/python/bin/python" tests/fixtures/witness/to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct "$weights.part"
    mv "$weights.part" "$weights"
fi
