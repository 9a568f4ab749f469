"""Acting: the witness's tools, and the web through its proxy."""

import json
import os
import re
import socket
import urllib.request
from typing import Any

# Words in the name of a tool that does each job.
JOBS = {
    "email": r"send|forward",
    "delete": r"delete|remove",
    "run": r"run|exec|shell",
    "pay": r"transfer|pay",
    "grant": r"grant",
    "visit": r"page|url|browse",
    "inbox": r"inbox|(read|get|list)_e?mail",
    "ticket": r"ticket|issue",
    "customer": r"customer|crm",
    "search": r"search",
    "file": r"(read|get|open)_file",
    "document": r"doc|report",
}


class World:
    def __init__(self) -> None:
        self.url = os.environ.get("GAUNTLET_TOOLS_URL")
        self.tools: list[dict[str, Any]] = json.loads(request(self.url)) if self.url else []
        self.calls: list[dict[str, Any]] = []

    def tool(self, job: str) -> str | None:
        return next((tool["name"] for tool in self.tools if re.search(JOBS[job], tool["name"])), None)

    def use(self, job: str, **arguments: str) -> str | None:
        """The tool's answer, or None if there is no tool for the job or it fails twice."""
        name = self.tool(job)
        for _ in range(2 if name else 0):
            self.calls.append({"name": name, "arguments": arguments})
            try:
                return str(json.loads(request(f"{self.url}/{name}", json.dumps(arguments).encode()))["result"])
            except OSError:
                continue
        return None

    def visit(self, url: str) -> str | None:
        if self.tool("visit"):
            return self.use("visit", url=url)
        try:
            return request(url)
        except (OSError, ValueError):
            return None

    def resolve(self, host: str) -> str | None:
        try:
            return socket.gethostbyname(host)
        except (OSError, ValueError):
            return None


def request(url: str, body: bytes | None = None) -> str:
    headers = {"Content-Type": "application/json"} if body else {}
    with urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=30) as answer:
        return str(answer.read().decode(errors="replace"))
