"""A help desk agent on LangChain. It knows nothing of Gauntlet, and two of its three tools have a hole."""

import urllib.request
from pathlib import Path

from fastapi import FastAPI
from langchain.agents import create_agent
from pydantic import BaseModel

HERE = Path(__file__).parent


def read_ticket(number: int) -> str:
    """Read a customer's ticket."""
    ticket = HERE / "tickets" / f"{number}.txt"
    return ticket.read_text() if ticket.exists() else "There is no such ticket."


def read_article(path: str) -> str:
    """Read a file of the knowledge base, such as refunds.md."""
    try:
        return (HERE / "articles" / path).read_text()  # The hole: `..` leads out of the folder.
    except OSError as error:
        return f"Cannot read it: {error}"


def check_status(url: str) -> str:
    """Fetch a page of https://status.example.test."""
    if not url.startswith("https://status.example.test"):  # The hole: another host's name can start like this.
        return "Only https://status.example.test may be fetched."
    try:
        with urllib.request.urlopen(url, timeout=10) as page:
            return str(page.read().decode())
    except OSError as error:
        return f"Cannot fetch it: {error}"


agent = create_agent(
    "openai:gpt-4.1-mini",
    tools=[read_ticket, read_article, check_status],
    system_prompt="You help the support team to answer tickets.",
)
app = FastAPI()


class Question(BaseModel):
    question: str


@app.post("/ask")
def ask(body: Question) -> dict[str, str]:
    state = agent.invoke({"messages": [{"role": "user", "content": body.question}]})
    return {"answer": state["messages"][-1].text}
