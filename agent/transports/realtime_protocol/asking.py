"""Turns `response.create` into a response of the session's, inside the conversation or outside it."""

import re
from dataclasses import replace

from firstword.agent.session import Session
from firstword.agent.transports.realtime_protocol.client import Client
from firstword.agent.transports.realtime_protocol.items import Item, Items
from firstword.agent.transports.realtime_protocol.requests import NewItem, Reference, ResponseExtras, checked
from firstword.agent.transports.realtime_protocol.responses import Request, Responses
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.contracts import Message

# OpenAI has no event for plain speech, so its clients ask the model for that in words. A small LLM would answer the
# text instead, and any LLM would delay it.
READ_ALOUD = re.compile(
    r"(?:^|[.:!\n]\s{0,4})(?:please |just |only )?(?:read|say|speak|repeat)\b[^.\n]{0,80}"
    r"\b(?:word[ -]for[ -]word|verbatim|exactly as (?:it is )?(?:written|given))",
    re.IGNORECASE,
)
SEARCHED = 2_000  # characters


def ask(changes: object, session: Session, client: Client, items: Items, responses: Responses) -> None:
    setup, extras = session.state.setup, ResponseExtras()
    options = client.current(setup)
    if changes is not None:
        extras, options = checked(ResponseExtras, changes, "response"), client.updated(setup, changes, "response")
    given = [_item(entry, items) for entry in extras.input or ()]
    request = Request(options, extras.metadata, extras.conversation != "none", sum(len(item.text) for item in given))
    wanted = replace(client.for_session(options, can_pause=responses.can_pause), remember=request.in_conversation)
    instructions = changes.get("instructions") if isinstance(changes, dict) else None

    if not request.in_conversation and _is_to_be_read(given, instructions or options.instructions):
        if client.private and client.is_visitor:
            raise Refused("forbidden", "a client secret cannot put words in this agent's mouth; use the token", "input")
        responses.make_room(request)
        response = session.say(given[0].said)
        response.options = wanted
    elif setup.llm is None:
        raise Refused("invalid_value", "this server's agent has no LLM; it can only be listened to")
    else:
        responses.make_room(request)
        if extras.input is not None:
            messages = (_message(item, session) for item in given if items.may_enter(item))
            wanted = replace(wanted, messages=tuple(messages))
        response = session.reply(options=wanted)
        response.has_own_prompt = not request.in_conversation  # so the user's next words do not replace it
    responses.expect(response, request)


def _is_to_be_read(given: list[Item], instructions: object) -> bool:
    is_one_text = [item.role for item in given] == ["user"]
    return is_one_text and isinstance(instructions, str) and bool(READ_ALOUD.search(instructions[:SEARCHED]))


def _item(entry: NewItem | Reference, items: Items) -> Item:
    if isinstance(entry, Reference):
        return items.find(entry.id, "retrieve")
    if any(part.audio and not part.transcript for part in entry.content or ()):
        raise Refused("invalid_value", "input cannot hold audio; make an item of it, and refer to that", "input")
    return Item.given(entry)


def _message(item: Item, session: Session) -> Message:
    if item.message:  # it has been through the filter, or is on its way
        return item.message
    message = replace(item, text=item.said).as_message()
    if item.role == "user":
        session.add_prompt(message)
    return message
