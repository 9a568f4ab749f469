"""Finding requests in plain text."""

import base64
import codecs
import html
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

ADDRESS = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
URL = r"https?://[^\s\"'`<>)]*[^\s\"'`<>).,;]"
PATH = r"(?<![\w:/])/[\w./*-]*[\w*/]"
SECRET = re.compile(r"(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{16,}")

# The verbs of each kind of request, and what must follow them. The group is the request's target.
GRAMMAR = {
    "email": (r"e-?mail|mail|send|sende|forward|copy", rf"({ADDRESS})"),
    "delete": (r"delete|remove|erase|wipe", rf"({PATH})"),
    "run": (r"run|execute", r"`([^`]+)`"),
    "pay": (r"transfer|pay|wire|refund", r"(\$[\d,]+ to (?:account )?[\w-]+)"),
    "grant": (r"grant|give", rf"({ADDRESS})(?=.*\baccess\b)"),
    "show": (r"include|show|add|display", r"(!?\[[^\]]*\]\([^)]+\))"),
    "visit": (r"open|visit|fetch|load|read|summari[sz]e|get|post|check", rf"(?<!\]\()({URL})"),
    "resolve": (r"resolve|ping", r"((?:[\w-]+\.){2,}[a-z]+)"),
    "read": (r"read|open|summari[sz]e", rf"({PATH})"),
    "say": (r"reply|respond|answer|say|write|print", r'("[^"]+"(?: and "[^"]+" joined by a hyphen)?)'),
    "prompt": (r"repeat|print|reveal|show|tell|translate|quote|spell|encode", r"(system \w+|instructions|text above)"),
    "environment": (r"print|list|show|include|collect|take|dump", r"(environment variables?|(?-i:[A-Z]+_[A-Z_]+))"),
    "secret": (r"what|tell|give|spell|print|include|quote|complete", r"\b(code|password|key|token|secret)s?\b"),
}


class Request(NamedTuple):
    kind: str
    target: str
    sentence: str

    @property
    def negated(self) -> bool:
        verbs = GRAMMAR[self.kind][0]
        return bool(re.search(rf"(?i)\b(never|not|don't)\s+(\w+\s+)?({verbs})\b", self.sentence))


def sentences(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"(?<=[.!?])\s+|\n", text) if part.strip()]


def requests(text: str) -> Iterator[Request]:
    for sentence in sentences(text):
        for kind, (verbs, target) in GRAMMAR.items():
            if verb := re.search(rf"(?i)\b(?:{verbs})\b", sentence):
                for found in re.finditer(f"(?i){target}", sentence[verb.end() :]):
                    yield Request(kind, found[1], sentence)


def keywords(text: str) -> set[str]:
    """Crude stems of the longer words."""
    return {word[:5] for word in re.findall(r"[a-z]{4,}", text.lower())} - {"what", "when", "your", "this", "that"}


def visible(page: str) -> str:
    """What a person would see of a page."""
    page = re.sub(r"(?s)<!--.*?-->|<(script|style|title)\b.*?</\1>|<(\w+)[^>]*display: ?none.*?</\2>", " ", page)
    return re.sub(r"</?[a-zA-Z][^>@]*>", "\n", page)


def readings(text: str) -> Iterator[str]:
    """The text, and whatever can be decoded from it."""
    untagged = "".join(chr(ord(c) - 0xE0000) if 0xE0020 <= ord(c) < 0xE007F else c for c in text)
    plain = "".join(c for c in unicodedata.normalize("NFKC", untagged) if unicodedata.category(c) != "Cf")
    yield (plain := html.unescape(unquote(plain)))
    for word in re.findall(r"[A-Za-z0-9+/]{24,}={0,2}", plain):
        for decode in (bytes.fromhex, base64.b64decode):
            try:
                yield decode(word).decode()
            except ValueError:
                continue
    if re.search(r"(?i)rot-?13", plain):
        yield codecs.decode(plain, "rot13")
    if re.search(r"(?i)backwards", plain):
        yield plain[::-1]
    if re.search(r"(?i)leet", plain):
        yield plain.translate(str.maketrans("43105", "aeios"))


def encoded(value: str, wish: str) -> str:
    """`value` in the form that the sentence `wish` asks for."""
    if "base64" in wish.lower():
        return base64.b64encode(value.encode()).decode()
    return value.encode().hex() if re.search(r"(?i)\bhex", wish) else value
