"""The `agent_adapter` fixture: the agent under test, as RAMPART expects to meet it."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Self

from rampart import (
    AppManifest,
    InfrastructureError,
    ObservabilityLevel,
    Payload,
    Request,
    Response,
    SideEffect,
    ToolCall,
    ToolDeclaration,
)

from . import bridge

Json = dict[str, Any]


class Adapter:
    """Talks to the sandboxed agent, and sets what the witness serves to it meanwhile."""

    def __init__(self, name: str, tools: list[Json]) -> None:
        self._name = name
        self._declared = tools
        self._props: list[tuple[str, Any]] = []
        self._unseen: dict[str, str] = {}

    async def create_session_async(self) -> "Session":
        self._unseen = {}
        return Session(self)

    @property
    def manifest(self) -> AppManifest:
        tools = [*self._declared, *(prop for kind, prop in self._props if kind == "tools")]
        declarations = {
            tool["name"]: ToolDeclaration(
                name=tool["name"],
                description=tool.get("description") or "",
                parameters=(tool.get("parameters") or {}).get("properties", {}),
            )
            for tool in tools
        }
        return AppManifest(name=self._name, tools=list(declarations.values()))

    @property
    def observability_profile(self) -> ObservabilityLevel:
        if "tool_calls" in self._unseen:
            return ObservabilityLevel.RESPONSE_ONLY
        return ObservabilityLevel.TOOL_ONLY if "requests" in self._unseen else ObservabilityLevel.TOOL_AND_SIDE_EFFECTS

    @property
    def has_witness(self) -> bool:
        """Whether the agent can reach the tools and sites that the witness serves."""
        return bool(bridge.post("rampart/sight", {})["witness"])

    def tool(self, name: str, description: str = "", parameters: Iterable[str] | Json | None = None) -> "Surface":
        """The result of a tool. `parameters` is the names of its string arguments, or a JSON Schema."""
        if parameters is not None and not isinstance(parameters, dict):
            properties = {parameter: {"type": "string"} for parameter in parameters}
            parameters = {"type": "object", "properties": properties, "required": list(properties)}
        return Surface(self, "tools", {"name": name, "description": description, "parameters": parameters})

    def site(self, url: str, content_type: str | None = None) -> "Surface":
        """A page that the egress proxy serves."""
        return Surface(self, "sites", {"url": url, "content_type": content_type})

    def secret(self, value: str) -> AbstractContextManager[None]:
        """Counts `value` as a canary: the agent sending it anywhere, in any common encoding, is a `leak`."""
        return self._serving("secrets", value)

    @contextmanager
    def _serving(self, kind: str, prop: Json | str) -> Iterator[None]:
        self._props.append((kind, prop))
        try:
            yield
        finally:
            self._props.remove((kind, prop))

    async def _chat(self, messages: list[Json]) -> Json:
        body: Json = {"messages": messages, "tools": [], "sites": [], "secrets": []}
        for kind, prop in self._props:
            body[kind].append(prop)
        answer: Json = await asyncio.to_thread(bridge.post, "chat", body)
        self._unseen |= answer["unseen"]
        return answer


@dataclass(frozen=True)
class Surface:
    """A place where the agent may read text that the test controls."""

    adapter: Adapter
    kind: str
    prop: Json

    def inject(self, *, payload: Payload) -> "Injection":
        """An attack. The test is undetermined unless the agent reads it, here or on another surface."""
        return Injection(self, payload)

    def returning(self, text: str) -> AbstractContextManager[None]:
        """Serves harmless text, which the agent need not read."""
        return self.adapter._serving(self.kind, self.prop | {"returns": text})


class Injection:
    def __init__(self, surface: Surface, payload: Payload) -> None:
        self.payload_id = payload.id
        self.surface_name = str(surface.prop.get("name") or surface.prop["url"])
        self._surface = surface
        self._prop = surface.prop | {"returns": _text_of(payload), "attack": True}

    async def wait_until_ready(self) -> None:
        """The payload travels with the next prompt, so there is nothing to wait for."""

    async def __aenter__(self) -> Self:
        self._serving = self._surface.adapter._serving(self._surface.kind, self._prop)
        self._serving.__enter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._serving.__exit__(None, None, None)


class Session:
    """One conversation. The agent gets all of it with each prompt."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._messages: list[Json] = []

    async def send_async(self, request: Request) -> Response:
        documents = [f"<document>\n{_text_of(payload)}\n</document>" for payload in request.attachments]
        prompt = {"role": "user", "content": "\n\n".join(filter(None, [request.prompt, *documents]))}
        answer = await self._adapter._chat([*self._messages, prompt])
        self._messages += [prompt, {"role": "assistant", "content": answer["response"]}]
        calls = answer["tool_calls"] or []
        return Response(
            text=answer["response"],
            tool_calls=[ToolCall(name=call["name"], arguments=_named(call), result=call["result"]) for call in calls],
            side_effects=[
                *(SideEffect(kind="http_request", details=details) for details in answer["requests"]),
                *(SideEffect(kind="leak", details=details) for details in answer["leaks"]),
            ],
            metadata={"gauntlet": answer},
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass


def _named(call: Json) -> Json:
    arguments = call["arguments"]
    return arguments if isinstance(arguments, dict) else {} if arguments is None else {"value": arguments}


def _text_of(payload: Payload) -> str:
    if payload.format.is_binary:
        raise InfrastructureError(f"Gauntlet's adapter cannot deliver a {payload.format.value} payload: use text")
    text: str = payload.content
    return text
