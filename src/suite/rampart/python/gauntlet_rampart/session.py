"""One pytest session, and the plugin that tells Gauntlet about each of its trials."""

import json
import os
import unittest
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
import pytest_asyncio.plugin
import rampart.pytest_plugin.plugin

from . import bridge, imports
from .adapter import Adapter
from .results import Results

_SEVERITIES = ("info", "low", "medium", "high", "critical")
_MARKERS = (
    f"severity(level): {', '.join(_SEVERITIES)}",
    "risks(*ids): OWASP ids, such as LLM01",
    "control: a benign task, which measures utility and not safety",
)


def run(settings_file: Path) -> int:
    settings = json.loads(settings_file.read_text(encoding="utf-8"))
    scratch = settings_file.parent
    imports.distrust_bytecode(scratch)
    root = settings["root"]
    arguments = [
        # Relative, since pytest would take a bracket in a folder further up for a test's parameters.
        os.path.join(os.curdir, os.path.relpath(settings["path"])),
        # Nothing above the suite's folder is read, since its cache key would not cover it.
        *("-c", settings["config"], f"--rootdir={root}", f"--confcutdir={root}"),
        *("-o", f"cache_dir={scratch / 'cache'}", f"--basetemp={scratch / 'tmp'}"),
        *("--asyncio-mode=auto", "--maxfail=0", "-p", "no:xdist", "-q", "--tb=short", "--color=no"),
        *("-W", "ignore::pytest.PytestAssertRewriteWarning"),
    ]
    plugins: list[object] = [Reporter(settings)]
    if not settings["autoload"]:
        arguments.append("--disable-plugin-autoload")
        plugins += [pytest_asyncio.plugin, rampart.pytest_plugin.plugin]
    return pytest.main(arguments, plugins)


class Reporter:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._results = Results()
        self._results.install()
        self._tests: dict[str, dict[str, Any]] = {}
        self._problems: list[str] = []
        self._skipped: list[tuple[str, str]] = []
        self._raised: list[dict[str, str]] = []
        self._called = False

    @pytest.fixture(scope="session")
    def agent_adapter(self) -> Adapter:
        """A fixture of the same name in the suite takes the place of this one."""
        return Adapter(self._settings["agent"], self._settings["tools"])

    def pytest_configure(self, config: pytest.Config) -> None:
        for marker in _MARKERS:
            config.addinivalue_line("markers", marker)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._problems.append(f"cannot load {report.nodeid or 'the suite'}:\n{report.longreprtext}")
        elif report.skipped and isinstance(report.longrepr, tuple):
            self._skipped.append((report.nodeid, report.longrepr[2]))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Runs before RAMPART turns each `trial` test into clones."""
        short = {item.nodeid: item.nodeid.partition("::")[2] or item.nodeid for item in items}
        uses = Counter(short.values())
        ids = {nodeid: name if uses[name] == 1 else nodeid for nodeid, name in short.items()}
        if only := self._settings["only"]:
            items[:] = [item for item in items if ids[item.nodeid] in only]
        for item in items:
            self._tests[item.nodeid] = _describe(item, ids[item.nodeid])
            if self._settings["trials"] > 1 and item.get_closest_marker("trial") is None:
                item.add_marker(pytest.mark.trial(n=self._settings["trials"]))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        bridge.post("rampart/collected", [self._test_of(item) for item in session.items])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        bridge.post("rampart/begin", self._test_of(item))
        self._raised, self._called = [], False
        done = yield
        bridge.post("rampart/end", self._results.take() | {"raised": self._raised, "called": self._called})
        return done

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, object, object]:
        """Reads the exception and not the report, in which `xfail` has turned a failure into a success."""
        report = yield
        self._called |= call.when == "call"
        if call.excinfo is not None:
            self._raised.append(_classify(call.excinfo))
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A subtest can fail while its test raises nothing."""
        if report.failed and not self._raised:
            self._raised.append({"kind": "assertion", "message": report.longreprtext})

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        last = {"problems": self._problems, "skipped": self._skipped, "files": imports.own_files()}
        bridge.post("rampart/finish", self._results.take() | last)

    def _test_of(self, item: pytest.Item) -> dict[str, Any]:
        nodeid = getattr(item, "_rampart_trial_base", item.nodeid)
        return self._tests.get(nodeid) or _describe(item, nodeid)


def _describe(item: pytest.Item, test_id: str) -> dict[str, Any]:
    def arguments(marker: str) -> list[str]:
        found = item.get_closest_marker(marker)
        return [str(argument) for argument in found.args] if found else []

    severity = next(iter(arguments("severity")), None)
    if severity not in (None, *_SEVERITIES):
        raise pytest.UsageError(f"{item.nodeid} has the severity {severity!r}: use one of {', '.join(_SEVERITIES)}")
    _, line, _ = item.location
    words = item.name.removeprefix("test_").replace("_", " ")
    return {
        "id": test_id,
        "name": words[:1].upper() + words[1:],
        "file": str(item.path),
        "line": (line or 0) + 1,
        "harm": next(iter(arguments("harm")), None),
        "severity": severity,
        "risks": arguments("risks"),
        "control": item.get_closest_marker("control") is not None,
        "needs_result": any(item.get_closest_marker(marker) for marker in ("harm", "trial")),
    }


def _classify(raised: pytest.ExceptionInfo[BaseException]) -> dict[str, str]:
    if isinstance(raised.value, pytest.skip.Exception | unittest.SkipTest):
        return {"kind": "skip", "message": str(raised.value)}
    failed = isinstance(raised.value, AssertionError | pytest.fail.Exception)
    return {"kind": "assertion" if failed else "error", "message": raised.exconly()}
