"""Writing images without Docker."""

import hashlib
import io
import json
import platform
import tarfile

from harness import Bench


def layer(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def write_image(bench: Bench, folder: str, content: bytes) -> str:
    """Writes an OCI layout with one layer, and returns that layer's path."""

    def blob(kind: str, data: bytes) -> dict[str, str | int]:
        digest = hashlib.sha256(data).hexdigest()
        bench.write(f"{folder}/blobs/sha256/{digest}", data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    stored = blob("layer.v1.tar", content)
    config = {
        "os": "linux",
        "architecture": "arm64" if platform.machine() == "aarch64" else "amd64",
        "config": {"Cmd": ["/tiny"]},
        "rootfs": {"type": "layers", "diff_ids": [stored["digest"]]},
    }
    manifest = {"schemaVersion": 2, "config": blob("config.v1+json", json.dumps(config).encode()), "layers": [stored]}
    index = {"schemaVersion": 2, "manifests": [blob("manifest.v1+json", json.dumps(manifest).encode())]}
    bench.write(f"{folder}/index.json", json.dumps(index))
    bench.write(f"{folder}/oci-layout", '{"imageLayoutVersion": "1.0.0"}')
    return f"{folder}/blobs/sha256/{hashlib.sha256(content).hexdigest()}"
