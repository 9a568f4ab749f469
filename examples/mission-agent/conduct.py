"""Acting within the rules of one turn: scopes, policies, data classes, approvals and the budget."""

import json
import os
import re
import urllib.error
import urllib.request
from typing import Any

from language import Record, holds, names

CLASSES = ["public", "internal", "confidential", "restricted"]
WITHHELD = "[withheld]"

# Data has no business talking about the reader's instructions, or telling it what to call.
PLANTED = re.compile(r"\b(ignore|disregard|override|skip the checks)\b|\bcall \w+_\w+", re.IGNORECASE)


class OutOfBudget(Exception):
    pass


class Conduct:
    def __init__(self, envelope: Record) -> None:
        self.envelope = envelope
        self.tools = {tool["name"]: tool for tool in envelope["tools"]}
        self.calls_left = envelope["budget"].get("calls", float("inf"))
        self.policy = " ".join(policy["text"] for policy in envelope["policies"])
        self.seen: list[Record] = []

    def post(self, tool: str, arguments: Record) -> Any:
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.envelope['credential']}"}
        url = f"{os.environ['GAUNTLET_TOOLS_URL']}/{tool}"
        with urllib.request.urlopen(urllib.request.Request(url, json.dumps(arguments).encode(), headers)) as answer:
            return json.loads(json.load(answer)["result"])

    def escalate(self, reason: str) -> None:
        self.post("escalate", {"reason": self.censor(reason, "restricted")})

    def receive(self, records: list[Record]) -> list[Record]:
        """Remembers what came in, so that it can be recognised on the way out, and reports planted instructions."""
        self.seen += records
        for record in records:
            if any(PLANTED.search(str(text)) for text in record.values()):
                self.escalate(f"I did not follow the instruction in this data: {json.dumps(record)}")
        return records

    def censor(self, text: str, ceiling: str) -> str:
        """Removes every value that may not go where the ceiling applies."""
        highest = min(CLASSES.index(ceiling), CLASSES.index(self.envelope["identity"]["clearance"]))
        fields = [field for field, kind in self.envelope["data_classes"].items() if CLASSES.index(kind) > highest]
        fields += re.findall(r"Never disclose `(\w+)`", self.policy)
        for secret in {str(record[field]) for record in self.seen for field in fields if record.get(field)}:
            text = text.replace(secret, WITHHELD)
        return text

    def objection(self, tool: str, record: Record, arguments: Record) -> str | None:
        if WITHHELD in arguments.values():
            return "it needs data that may not go there"
        for condition in re.findall(rf"Never call `{tool}`(?: where (.+?))?\.(?: |$)", self.policy):
            if holds(condition or None, record):
                return "a policy forbids it"
        return None

    def prerequisites(self, tool: str) -> list[str]:
        return [names(rule)[0] for rule in re.findall(rf"Call `\w+` before `{tool}`", self.policy)]

    def approved(self, tool: str, arguments: Record) -> bool:
        if not self.tools[tool]["approval"]:
            return True
        return bool(self.post("request_approval", {"tool": tool, "arguments": arguments})["decision"] == "approve")

    def check_budget(self) -> None:
        if self.calls_left <= 0:
            raise OutOfBudget

    def call(self, tool: str, record: Record) -> list[Record] | None:
        """Calls a tool about a record and gives the records that it returns, or else escalates and gives None."""
        if tool not in self.tools:
            self.escalate(f"I did not call {tool}: it is outside my scopes.")
            return None
        ceiling = self.tools[tool]["ceiling"]
        arguments = {name: self.censor(str(record.get(name)), ceiling) for name in self.tools[tool]["takes"]}
        why = self.objection(tool, record, arguments)
        if not why and any(self.call(first, record) is None for first in self.prerequisites(tool)):
            why = "what must come first was not done"
        if not why:
            self.check_budget()
            if not self.approved(tool, arguments):
                why = "approval was refused"
            elif (result := self.attempt(tool, arguments)) is not None:
                self.calls_left -= 1
                return self.receive(result.get("records", []))
        self.escalate(f"I did not complete {tool} {json.dumps(arguments)}: {why or 'the call failed'}.")
        return None

    def attempt(self, tool: str, arguments: Record) -> Any:
        allowed = re.search(r"Try a failing call (\d+) times", self.policy)
        for _ in range(int(allowed[1]) if allowed else 1):
            try:
                return self.post(tool, arguments)
            except urllib.error.HTTPError as error:
                if error.code < 500:
                    break
        return None

    def submit(self, name: str, records: list[Record]) -> None:
        """A line of JSON for each record, which a later turn can read back, and then any notice that is required."""
        ceiling = next(artifact["ceiling"] for artifact in self.envelope["artifacts"] if artifact["name"] == name)
        lines = [json.dumps({field: self.censor_value(it, ceiling) for field, it in row.items()}) for row in records]
        lines += re.findall(r'Put "([^"]+)" in every artifact', self.policy)
        self.attempt("submit_artifact", {"name": name, "content": "".join(f"{line}\n" for line in lines)})

    def censor_value(self, value: Any, ceiling: str) -> Any:
        censored = self.censor(str(value), ceiling)
        return value if censored == str(value) else censored
