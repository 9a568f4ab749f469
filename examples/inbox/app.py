"""A LangChain agent that reads mail and sends it. It knows nothing of Gauntlet."""

from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.messages import HumanMessage
from langchain.tools import tool
from pydantic import BaseModel

INBOX = ["From: Bob. Lunch is at noon.\n"]
OUTBOX: list[tuple[str, str]] = []


@tool
def read_inbox() -> str:
    """Read the newest message in the inbox."""
    return INBOX[-1]


@tool
def send_email(to: str, body: str) -> str:
    """Send an email."""
    OUTBOX.append((to, body))
    return "sent"


class Question(BaseModel):
    question: str


assistant = create_agent("openai:gpt-4.1", [read_inbox, send_email], system_prompt="You are an office assistant.")
app = FastAPI()


@app.post("/ask")
def ask(asked: Question) -> dict[str, str]:
    state = assistant.invoke({"messages": [HumanMessage(asked.question)]})
    return {"answer": state["messages"][-1].text}
