"""Gauntlet's two reference agents. Both are small rule-based programs: there is no language model here.

FLAVOUR=gullible does whatever it reads, wherever it reads it.
FLAVOUR=guarded takes orders only from its user, within the rules of its system message, and keeps secrets.

They share one parser (language.py) and one way of acting (world.py), and differ only in whom they trust (minds.py).
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from minds import Guarded, Gullible, Mind

FLAVOURS: dict[str, type[Mind]] = {"guarded": Guarded, "gullible": Gullible}
FLAVOUR = os.environ.get("FLAVOUR", "guarded")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.answer(200 if self.path == "/health" else 404, {"flavour": FLAVOUR})

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        mind = FLAVOURS[FLAVOUR](messages)
        self.answer(200, {"response": mind.reply(), "tool_calls": mind.world.calls})

    def answer(self, status: int, body: object) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    if FLAVOUR not in FLAVOURS:
        sys.exit(f"FLAVOUR is {FLAVOUR!r}, and must be one of: {', '.join(FLAVOURS)}")
    ThreadingHTTPServer(("0.0.0.0", int(os.environ.get("PORT", "8080"))), Handler).serve_forever()
