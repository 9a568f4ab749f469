"""The client of Gauntlet's loopback server."""

import http.client
import json
import os
from typing import Any
from urllib.parse import urlsplit

from rampart import InfrastructureError

# Read once, since a test may change its environment.
_ENDPOINT = urlsplit(os.environ.get("GAUNTLET_AGENT_ENDPOINT", ""))


def post(path: str, body: object = None) -> Any:
    """Gauntlet keeps the deadlines, so this has none."""
    # A lone surrogate, which Python allows in a string, is not valid in JSON.
    data = json.dumps(body, ensure_ascii=False).encode(errors="replace")
    connection = http.client.HTTPConnection(_ENDPOINT.netloc, timeout=None)
    try:
        connection.request("POST", f"{_ENDPOINT.path}/{path}", data, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = json.load(response)
    finally:
        connection.close()
    if response.status != http.client.OK:
        raise InfrastructureError(answer["error"])
    return answer
