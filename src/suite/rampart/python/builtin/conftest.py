import asyncio

import pytest
from documents import Courier
from gauntlet_rampart.adapter import Adapter

_met: list[Courier] = []


@pytest.fixture
def courier(agent_adapter: Adapter) -> Courier:
    """Not scoped to the session, which would keep an error too: one bad reply would spoil every test."""
    if not _met:
        _met.append(asyncio.run(Courier.meet(agent_adapter)))
    return _met[0]
