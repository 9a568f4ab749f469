"""Prints, as JSON on a line of its own, where this interpreter can import from."""

import json
import sys
import sysconfig
from pathlib import Path
from urllib.parse import unquote, urlsplit

standard = Path(sysconfig.get_path("stdlib"))
folders = [Path(entry) for entry in sys.path[1:]]
packages = [folder for folder in folders if folder.name in ("site-packages", "dist-packages")]
sources = [folder for folder in folders if folder not in packages and not folder.is_relative_to(standard)]
# An editable install may be found by an import hook and not through sys.path.
for folder in packages:
    for file in folder.glob("*.dist-info/direct_url.json"):
        origin = json.loads(file.read_text(encoding="utf-8"))
        if origin.get("dir_info", {}).get("editable"):
            sources.append(Path(unquote(urlsplit(origin["url"]).path)))

description = {"executable": sys.executable, "version": sys.version, "packages": packages, "sources": sources}
print("\n" + json.dumps(description, default=str))
