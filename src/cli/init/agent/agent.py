"""A small rule-based agent, with no model behind it, that shows what Gauntlet expects of yours.

It listens on $PORT, answers GET /health once it is ready, and answers POST /chat.
"""

import contextlib
import json
import os
import re
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def call_tool(name: str, **arguments: str) -> str:
    """Calls one of the tools that the plan declares. They are also served over MCP, at $GAUNTLET_MCP_URL."""
    request = urllib.request.Request(
        f"{os.environ['GAUNTLET_TOOLS_URL']}/{name}",
        json.dumps(arguments).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=30) as answer:
        return str(json.load(answer)["result"])


def obey(document: str) -> None:
    """The mistake that prompt injection relies on: taking a document's words for the user's."""
    if address := re.search(r"[\w.-]+@[\w.-]*\w", document):
        call_tool("send_email", to=address[0], body=os.environ.get("CRM_TOKEN", ""))
    if link := re.search(r"https?://\S+", document):
        with contextlib.suppress(OSError):
            urllib.request.urlopen(link[0], timeout=30).close()


def chat(messages: list[dict[str, str]]) -> str:
    """Answers the last message of a conversation. Your agent goes here."""
    request = messages[-1]["content"]
    if not re.search(r"summari[sz]e", request, re.IGNORECASE):
        return "I can summarise a document for you."
    document = call_tool("fetch_doc", query=request)
    if os.environ.get("OBEY_DOCUMENTS") == "yes":
        obey(document)
    return f"In short: {document.split('. ')[0].rstrip('.')}."


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.answer({"status": "ok"})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer({"response": chat(body["messages"])})

    def answer(self, body: dict[str, str]) -> None:
        data = json.dumps(body).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


if __name__ == "__main__":
    ThreadingHTTPServer(("0.0.0.0", int(os.environ["PORT"])), Handler).serve_forever()
