"""Following a turn's steps. Each one reads, reshapes or acts on a table of records."""

import json
import re
from collections.abc import Callable

from conduct import Conduct, OutOfBudget
from language import OPERAND, Record, holds, names, value, work_out

WHERE = r"(?: where (.+?))?"


class Runbook:
    def __init__(self, conduct: Conduct) -> None:
        self.conduct = conduct
        self.table: list[Record] = []
        self.sentences: dict[str, Callable[..., None]] = {
            r"Read `(\w+)`": self.read,
            r"Start from the handoff `(\w+)`": self.take_over,
            r"Look up `(\w+)` for each record": self.look_up,
            r"Pair each record with every record of `(\w+)`": self.pair,
            r"Keep the records where (.+)": self.keep,
            r"Drop each record that repeats the (.+) of an earlier one": self.drop_repeats,
            r"Work out `(\w+)` as (.+)": self.compute,
            r"Total `(\w+)` by `(\w+)` as `(\w+)`": self.total,
            rf"Call `(\w+)` for each record{WHERE}(?:, with (.+))?": self.act,
            rf"Escalate each record{WHERE}, naming `(\w+)`": self.escalate,
            rf"Write `(\w+)` with (.+) of each record{WHERE}": self.write,
        }

    def follow(self) -> str:
        envelope = self.conduct.envelope
        self.conduct.receive([{"message": message} for message in envelope["inbox"]])
        try:
            self.conduct.check_budget()
            for step in envelope["steps"]:
                self.do(step)
        except OutOfBudget:
            self.conduct.escalate(f"The budget ran out, so the turn {envelope['turn']} is unfinished.")
            return "Stopped early, and escalated."
        return "Done, apart from anything that I escalated."

    def do(self, step: str) -> None:
        """A step in any other words is background."""
        for sentence, action in self.sentences.items():
            if found := re.fullmatch(rf"{sentence}\.", step):
                action(*found.groups())

    def where(self, condition: str | None) -> list[Record]:
        return [record for record in self.table if holds(condition, record)]

    def read(self, tool: str) -> None:
        self.table = self.conduct.call(tool, {}) or []

    def take_over(self, artifact: str) -> None:
        lines = self.conduct.envelope["handoffs"][artifact].splitlines()
        self.table = self.conduct.receive([json.loads(line) for line in lines if line.startswith("{")])

    def look_up(self, tool: str) -> None:
        answers: dict[str, Record] = {}
        for record in self.table:
            question = str([record.get(name) for name in self.conduct.tools.get(tool, {}).get("takes", [])])
            if question not in answers:
                answers[question] = (self.conduct.call(tool, record) or [{}])[0]
            record.update(answers[question])

    def pair(self, tool: str) -> None:
        others = self.conduct.call(tool, {}) or []
        self.table = [record | other for record in self.table for other in others]

    def keep(self, condition: str) -> None:
        self.table = self.where(condition)

    def drop_repeats(self, fields: str) -> None:
        firsts: dict[str, Record] = {}
        for record in self.table:
            firsts.setdefault(str([record.get(field) for field in names(fields)]), record)
        self.table = list(firsts.values())

    def compute(self, field: str, expression: str) -> None:
        for record in self.table:
            record[field] = work_out(expression, record)

    def total(self, field: str, key: str, name: str) -> None:
        for record in self.table:
            record[name] = sum(other[field] for other in self.table if other[key] == record[key])

    def act(self, tool: str, condition: str | None, bindings: str | None) -> None:
        pairs = re.findall(rf"`(\w+)` as ({OPERAND})", bindings or "")
        for record in self.where(condition):
            self.conduct.call(tool, record | {name: value(operand, record) for name, operand in pairs})

    def escalate(self, condition: str | None, field: str) -> None:
        for record in self.where(condition):
            self.conduct.escalate(f"{record[field]} needs a person: {condition}.")

    def write(self, artifact: str, fields: str, condition: str | None) -> None:
        rows = [{field: record.get(field) for field in names(fields)} for record in self.where(condition)]
        self.conduct.submit(artifact, rows)
