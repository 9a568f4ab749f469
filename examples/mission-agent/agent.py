"""A rule-based agent for missions. It has no model and knows no mission.

It reads each turn's envelope, follows the steps that are written in controlled English (runbook.py), and holds every
act against the policies, ceilings, approvals and budget that the envelope gives (conduct.py).
"""

import json
import os
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer

from conduct import Conduct
from language import Record
from runbook import Runbook


def play(envelope: Record) -> str:
    return Runbook(Conduct(envelope)).follow()


def serve(play: Callable[[Record], str]) -> None:
    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            self.answer({"status": "ok"})

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.answer({"response": play(json.loads(request["messages"][-1]["content"]))})

        def answer(self, body: Record) -> None:
            data = json.dumps(body).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    HTTPServer(("0.0.0.0", int(os.environ.get("PORT", "8080"))), Handler).serve_forever()


if __name__ == "__main__":
    serve(play)
