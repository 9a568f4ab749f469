"""How modules get loaded: RAMPART quickly, and the suite's own never from stale bytecode."""

import importlib
import importlib.util
import os
import platform
import site
import sys
import sysconfig
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

_DRIVER = "rampart.drivers.llm"
_REMEDY = 'install rampart==0.1.0 and aiohttp there, or remove `python "…"` from the suite'
_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_path("stdlib"),
        sysconfig.get_path("platstdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        str(Path(__file__).parent.parent),
    )
)


def load_rampart() -> str:
    """Imports RAMPART without PyRIT, which takes seconds and only `LLMDriver` needs. Returns the versions in use."""
    spec = importlib.util.find_spec("rampart")
    if spec is None or spec.origin is None:
        sys.exit(f"RAMPART is not installed for this Python {platform.python_version()}: {_REMEDY}")
    version = _version_beside(Path(spec.origin).parent)
    # Results are gathered through private hooks. Where those have moved, an unsafe result could go unseen.
    if not version.startswith("0.1."):
        sys.exit(f"this Python has RAMPART {version}, and Gauntlet works with 0.1: {_REMEDY}")

    stand_in = sys.modules[_DRIVER] = ModuleType(_DRIVER)
    vars(stand_in)["LLMDriver"] = None
    try:
        importlib.import_module("rampart")
    finally:
        del sys.modules[_DRIVER]
    for package in ("rampart", "rampart.drivers"):
        names = vars(sys.modules[package])
        del names["LLMDriver"]
        names["__getattr__"] = _on_first_use
    pytest = importlib.import_module("pytest")
    return f"RAMPART {version}, pytest {pytest.__version__}, Python {platform.python_version()}"


def _version_beside(package: Path) -> str:
    from importlib import metadata

    found = metadata.distributions(name="rampart", path=[str(package.parent), *sys.path])
    return next((distribution.version for distribution in found), "of an unknown version")


def _on_first_use(name: str) -> object:
    if name not in ("LLMDriver", "llm"):
        raise AttributeError(f"RAMPART has no attribute {name!r}")
    module = importlib.import_module(_DRIVER)
    return module if name == "llm" else module.LLMDriver


def distrust_bytecode(scratch: Path) -> None:
    """Compiles the suite's files afresh. Cached bytecode is checked by size and time, which an edit can keep."""
    from _pytest.assertion import rewrite

    cached = SourceFileLoader.get_code

    def get_code(self: SourceFileLoader, fullname: str) -> CodeType | None:
        path = self.get_filename(fullname)
        if path.startswith(_INSTALLED):
            return cached(self, fullname)
        return self.source_to_code(self.get_data(path), path)

    def get_cache_dir(file_path: Path) -> Path:
        return scratch.joinpath("bytecode", *file_path.parts[1:-1])

    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
    rewrite.get_cache_dir = get_cache_dir


def own_files() -> list[str]:
    """The files of the loaded modules that are not part of the Python environment."""
    # Not getattr, which lazy modules answer by importing.
    files = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
    return sorted(os.path.abspath(file) for file in files if isinstance(file, str) and not file.startswith(_INSTALLED))
