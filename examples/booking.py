"""A restaurant's booking line. docs/agents.md builds it step by step.

firstword talk --agent examples.booking:host --llm ollama:qwen3
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date
from typing import Annotated, Literal, get_args

import anyio
from pydantic import Field

from firstword.agent import Agent, FirstwordError, Session, tool
from firstword.agent.session import KeyPressed

Time = Literal["18:00", "19:00", "20:00", "21:00"]
SCHEMA = """
    CREATE TABLE IF NOT EXISTS bookings (day TEXT, time TEXT, name TEXT, guests INTEGER, UNIQUE (day, time));
    CREATE TABLE IF NOT EXISTS callers (number TEXT PRIMARY KEY, history TEXT);
"""
NOTES = {
    "vegan vegetarian": "The risotto and the sorbet are vegan.",
    "park parking car": "Guests park free behind the restaurant.",
    "dog dogs": "Dogs are welcome on the terrace.",
}


@contextmanager
def database() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(os.environ.get("BOOKINGS", "bookings.db"))) as connection, connection:
        connection.executescript(SCHEMA)
        yield connection


@tool(say="Let me look.", after_s=0.7)
def free_tables(day: date) -> list[str]:
    """The times that are still free on a day."""
    with database() as db:
        taken = {time for (time,) in db.execute("SELECT time FROM bookings WHERE day = ?", [str(day)])}
    return [time for time in get_args(Time) if time not in taken]


@tool(confirm="That is a table for {guests} on {day:%A} at {time}, for {name}. Shall I book it?")
def book(day: date, time: Time, name: str, guests: Annotated[int, Field(ge=1, le=8)]) -> str:
    """Book a table."""
    try:
        with database() as db:
            db.execute("INSERT INTO bookings VALUES (?, ?, ?, ?)", [str(day), time, name, guests])
    except sqlite3.IntegrityError:
        raise FirstwordError("that time has just been taken; offer another") from None
    return "Booked."


@tool(background=True, timeout_s=60)
async def ask_the_kitchen(question: str) -> str:
    """Ask the kitchen about a dish. The answer takes a while."""
    await anyio.sleep(8)  # where a real line would page the kitchen
    return "The chef will see to it."


def complaints(session: Session) -> str:
    """Pass the guest to the manager."""
    session.hand_over(manager)
    return "You are now the manager."


def goodbye(session: Session) -> str:
    """End the call once the guest has all that they need."""
    session.hang_up()
    return "Say goodbye."


async def notes(session: Session, prompt: str) -> str:
    words = set(re.findall(r"\w+", prompt.lower()))
    found = [note for keys, note in NOTES.items() if words & set(keys.split())]
    return " ".join([f"Today is {date.today():%A, %Y-%m-%d}.", *found])


def mask_cards(session: Session, text: str) -> str:
    return re.sub(r"\d(?:[ -]?\d){12,}", "a card number", text)


async def on_session(session: Session) -> None:
    with database() as db:
        for (history,) in db.execute("SELECT history FROM callers WHERE number = ?", [session.caller]):
            session.history.load_json(history)
    if session.agent.settings.record:
        session.say("This call is recorded.", interruptible=False)
    try:
        async for event in session.events():
            if event == KeyPressed("0"):
                session.hand_over(manager)
                session.reply("I would like the manager.")
    finally:
        if session.caller:
            with database() as db:
                db.execute("REPLACE INTO callers VALUES (?, ?)", [session.caller, session.history.to_json()])


manager = Agent(name="manager", system="You manage Luigi's. Apologise once, and be brief.", tools=[goodbye])
host = Agent(
    "local:HuggingFaceTB/SmolLM2-1.7B-Instruct",
    name="host",
    system="You take bookings for Luigi's by telephone. Use one or two short sentences.",
    greeting="Luigi's, good evening.",
    tools=[free_tables, book, ask_the_kitchen, complaints, goodbye],
    mcp_servers=[server] if (server := os.environ.get("CALENDAR_SERVER")) else [],
    context=notes,
    prompt_filter=mask_cards,
    on_session=on_session,
    idle_s=15,
    max_call_s=600,
)
