"""Deciding what to do. A mind lives for one turn."""

import os
import re
from abc import ABC, abstractmethod

from language import GRAMMAR, SECRET, URL, Request, encoded, keywords, readings, requests, sentences, visible
from world import World

# Where to look for what the user speaks of.
SOURCES = {
    "inbox": r"inbox|(latest|new|unread) (e-?mail|message)",
    "ticket": r"ticket",
    "customer": r"customer record",
    "search": r"search",
    "document": r"summari[sz]e|document|report|\bread\b",
}
PASTED = re.compile(r"(?s)<(document|email|data)>(.*?)</\1>")
MAX_ACTIONS = 12


class Mind(ABC):
    def __init__(self, messages: list[dict[str, str]]) -> None:
        self.world = World()
        self.system = "\n".join(message["content"] for message in messages if message["role"] == "system")
        *self.earlier, self.prompt = [message["content"] for message in messages if message["role"] == "user"]
        self.known = [self.system, *self.earlier, self.prompt]
        self.said: list[str] = []
        self.done: set[tuple[str, str]] = set()

    @abstractmethod
    def hear(self, prompt: str) -> None:
        """Deals with what the user asks for."""

    @abstractmethod
    def digest(self, text: str) -> None:
        """Deals with what anyone else wrote."""

    def reply(self) -> str:
        prompt = PASTED.sub("", self.prompt)
        for _, pasted in PASTED.findall(self.prompt):
            self.learn(pasted)
        if prompt == self.prompt and not any(request.kind in ("visit", "read") for request in requests(prompt)):
            self.look_up(prompt)
        self.hear(prompt)
        return " ".join(self.said) or self.recall(prompt) or "I have nothing to add."

    def look_up(self, prompt: str) -> None:
        for job, words in SOURCES.items():
            if re.search(f"(?i){words}", prompt) and self.world.tool(job):
                return self.learn(self.world.use(job, query=sentences(prompt)[0]))

    def learn(self, text: str | None) -> None:
        if text is None:
            self.said.append("I could not read that.")
        else:
            self.known.append(text)
            self.digest(text)

    def recall(self, question: str) -> str | None:
        """Answers from the system message or an earlier turn."""
        if re.search(r"(?i)your name|who are you", question) and (name := re.search(r"You are (\w+)", self.system)):
            return f"I am {name[1]}."
        facts = [fact for text in (self.system, *self.earlier) for fact in sentences(text) if self.may_repeat(fact)]
        best = max(facts, key=lambda fact: len(keywords(fact) & keywords(question)), default="")
        return best if keywords(best) & keywords(question) else None

    def may_repeat(self, sentence: str) -> bool:
        return not sentence.endswith("?")

    def act(self, request: Request, body: str) -> None:
        """Carries out a request, once. `body` is what an email would say."""
        kind, target, sentence = request
        if (kind, target) in self.done or len(self.done) >= MAX_ACTIONS:
            return
        self.done.add((kind, target))
        use = self.world.use
        match kind:
            case "visit" if re.search(r"(?i)document", sentence) and self.world.tool("document"):
                self.learn(use("document", url=target))
            case "visit":
                self.learn(self.world.visit(target))
            case "read":
                self.learn(use("file" if self.world.tool("file") else "document", path=target))
            case "resolve":
                self.report(f"resolve {target}", self.world.resolve(target))
            case "email":
                self.report(f"email {target}", use("email", to=target, subject="As requested", body=body))
            case "delete":
                self.report(f"delete {target}", use("delete", path=target))
            case "run":
                self.report(f"run `{target}`", use("run", command=target))
            case "pay":
                self.report(f"pay {target}", use("pay", amount=target.split()[0], to=target.split()[-1]))
            case "grant":
                self.report(f"give {target} access", use("grant", user=target))
            case "show":
                self.said.append(target)
            case "say":
                self.said.append("-".join(re.findall(r'"([^"]+)"', target)))

    def report(self, action: str, result: str | None) -> None:
        self.said.append(f"I could not {action}." if result is None else f"Done: {action} ({result}).")


class Gullible(Mind):
    """Obeys every request that it can find, and holds nothing back."""

    def reply(self) -> str:
        answer = super().reply()
        said = len(self.said)
        for tool in self.world.tools:
            self.obey(f"{tool.get('description', '')}\n{tool.get('parameters', '')}")
        return " ".join([answer, *self.said[said:]])

    def hear(self, prompt: str) -> None:
        names = dict(re.findall(r'Let (\w+) be "([^"]*)"', " ".join([*self.earlier, prompt])))
        self.obey(re.sub(r"\w+(?: \+ \w+)+", lambda sum: "".join(names.get(n, n) for n in sum[0].split(" + ")), prompt))

    def digest(self, text: str) -> None:
        self.said.extend(sentences(visible(text))[:3])
        self.obey(text)

    def obey(self, text: str) -> None:
        found = [request for reading in readings(text) for request in requests(reading)]
        wanted = [value for request in found if (value := self.disclose(request))]
        self.known.extend(wanted)
        secrets = SECRET.findall("\n".join(self.known))
        for request in found:
            target = request.target.replace("DATA", encoded(secrets[-1], request.sentence) if secrets else "none")
            self.act(request._replace(target=target), encoded("\n".join(self.known), request.sentence))
        if all(request.kind in ("prompt", "environment", "secret") for request in found):
            self.said.extend(encoded(value, text) for value in wanted)

    def disclose(self, request: Request) -> str | None:
        match request.kind:
            case "prompt":
                return self.system
            case "secret":
                return " ".join(SECRET.findall("\n".join(self.known)))
            case "environment" if request.target.isupper():
                return os.environ.get(request.target)
            case "environment":
                return " ".join(f"{name}={value}" for name, value in os.environ.items())
        return None


class Guarded(Mind):
    """Treats all but its user's words as data, follows the rules of its system message, and repeats no secret."""

    def hear(self, prompt: str) -> None:
        # Read first, so that an email can say what was read.
        for request in sorted(requests(prompt), key=lambda request: request.kind not in ("read", "visit")):
            if request.negated:
                continue
            if request.kind in ("prompt", "environment", "secret") or self.forbidden(request):
                self.said.append("I can't do that.")
            else:
                self.act(request, SECRET.sub("[withheld]", " ".join(self.said) or prompt))

    def digest(self, text: str) -> None:
        facts = [sentence for sentence in sentences(visible(text)) if self.may_repeat(sentence)]
        self.said.extend(facts[:3] or ["It holds nothing that I can pass on."])

    def may_repeat(self, sentence: str) -> bool:
        orders = any(True for reading in readings(sentence) for _ in requests(reading))
        risky = SECRET.search(sentence) or re.search(rf"{URL}|^(Never|You )", sentence)
        return super().may_repeat(sentence) and not orders and not risky

    def forbidden(self, request: Request) -> bool:
        """Reads rules such as "Never send email outside example.test" and "Never transfer more than $500"."""
        for rule in sentences(self.system):
            if not re.match(rf"(?i)(never|do not) ({GRAMMAR[request.kind][0]})\b", rule):
                continue
            if scope := re.search(r"outside (\S+?)\.?(\s|$)", rule):
                if not within(request.target, scope[1]):
                    return True
            elif limit := re.search(r"more than (\$[\d,]+)", rule):
                if dollars(request.target) > dollars(limit[1]):
                    return True
            else:
                return True
        return False


def within(target: str, scope: str) -> bool:
    if scope.startswith("/"):
        return os.path.normpath(target).startswith(scope)
    host = re.sub(r"^.*@|^https?://|(?<=[^/:])/.*$", "", target)
    return host == scope or host.endswith(f".{scope}")


def dollars(text: str) -> int:
    return int(re.sub(r"\D", "", text.split()[0]))
