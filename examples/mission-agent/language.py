"""The controlled English of runbooks: conditions on a record, and arithmetic over its fields."""

import operator
import re
from collections.abc import Callable
from typing import Any

Record = dict[str, Any]

# A `field`, a 'text' in which {field} is filled in, a number or a truth value.
OPERAND = r"`\w+`|'[^']*'|-?\d+(?:\.\d+)?|true|false"

TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "is above": operator.gt,
    "is below": operator.lt,
    "is at least": operator.ge,
    "is not one of": lambda item, items: item not in items.split(", "),
    "is one of": lambda item, items: item in items.split(", "),
    "contains": lambda text, part: part in text,
    "is not": operator.ne,
    "is": operator.eq,
}

SUMS: dict[str, Callable[[float, float], float]] = {
    "plus": operator.add,
    "minus": operator.sub,
    "times": operator.mul,
    "divided by": operator.truediv,
    "capped at": min,
}


def names(text: str) -> list[str]:
    """The words in backticks."""
    return re.findall(r"`(\w+)`", text)


def value(operand: str, record: Record) -> Any:
    if operand.startswith("`"):
        return record.get(operand[1:-1])
    if operand.startswith("'"):
        return re.sub(r"\{(\w+)\}", lambda field: str(record.get(field[1], "")), operand[1:-1])
    return operand == "true" if operand in ("true", "false") else float(operand)


def holds(condition: str | None, record: Record) -> bool:
    """Whether the record meets the condition, in which "and" binds tighter than "or"."""
    if condition is None:
        return True
    return any(all(_test(part, record) for part in option.split(" and ")) for option in condition.split(" or "))


def _test(comparison: str, record: Record) -> bool:
    if presence := re.fullmatch(r"`(\w+)` is (present|missing)", comparison):
        return (record.get(presence[1]) is not None) == (presence[2] == "present")
    found = re.fullmatch(rf"({OPERAND}) ({'|'.join(TESTS)}) ({OPERAND})", comparison)
    if not found:
        raise ValueError(f"cannot understand the condition: {comparison}")
    left, right = value(found[1], record), value(found[3], record)
    if left is None or right is None:
        return found[2].startswith("is not")
    return TESTS[found[2]](left, right)


def work_out(expression: str, record: Record) -> float:
    """Evaluates from left to right, to two decimal places."""
    result = 0.0
    for word, operand in re.findall(rf"({'|'.join(SUMS)}) ({OPERAND})", f"plus {expression}"):
        result = SUMS[word](result, value(operand, record))
    result = round(result, 2)
    return int(result) if result == int(result) else result
