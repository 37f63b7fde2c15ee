"""What real services and chat templates refuse, by their own documentation and source, for `LLMServer(rules=...)`."""

from itertools import pairwise

from tests.llm_server import Refusal


def qwen(body):
    roles = [message["role"] for message in body["messages"]]
    if "system" in roles[1:]:
        return Refusal(500, "Jinja Exception: System message must be at the beginning.")
    return None if "user" in roles else Refusal(500, "Jinja Exception: No user query found in messages.")


def mistral(body):
    messages = body["messages"][body["messages"][0]["role"] == "system" :]
    for before, after in pairwise(message["role"] for message in messages):
        if after == "system" or (before, after) == ("tool", "user"):
            return Refusal(400, f"Unexpected role '{after}' after role '{before}'")
    if not messages or messages[-1]["role"] == "assistant":
        return Refusal(400, "Expected last role User or Tool")
    turns = [message["role"] for message in messages if message["role"] != "tool" and not message.get("tool_calls")]
    if any(role != ("user", "assistant")[index % 2] for index, role in enumerate(turns)):
        return Refusal(400, "conversation roles must alternate user and assistant roles")
    return None


def openai(body):
    if "max_tokens" in body:
        return Refusal(400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
    if body["model"].startswith("gpt-4"):
        return "reasoning_effort" in body and Refusal(400, "Unrecognized request argument supplied: reasoning_effort")
    if "tools" in body and body.get("reasoning_effort") != "none":
        return Refusal(400, "Function tools with reasoning_effort are not supported in /v1/chat/completions.")
    return "tool_choice" in body and "tools" not in body and Refusal(400, "'tool_choice' is only allowed with 'tools'")


def groq(body):
    levels = {"openai": ("low", "medium", "high"), "qwen": ("none", "default")}.get(body["model"].split("/")[0], ())
    if body.get("reasoning_effort") not in (None, *levels):
        return Refusal(400, "`reasoning_effort` is not supported with this model")
    return any("extra_content" in call for each in _rounds(body) for call in each) and Refusal(400, "is unsupported")


def anthropic(body):
    if body["messages"][-1]["role"] in ("assistant", "system"):
        return Refusal(400, "The conversation must end with a user message.")
    cannot_stop = body["model"] in ("claude-opus-5-5", "claude-sonnet-5-5")
    return cannot_stop and body.get("thinking") == {"type": "disabled"} and Refusal(400, "thinking.type.disabled")


def gemini(body):
    if body.get("reasoning_effort") == "minimal" and body["model"] in ("gemini-3.8-flash", "gemini-flash-latest"):
        return Refusal(400, "Thinking level MINIMAL is not supported for this model.")
    unsigned = any("extra_content" not in calls[0] for calls in _rounds(body))
    return unsigned and Refusal(400, "Function call is missing a thought_signature in functionCall parts.")


def _rounds(body):
    return [message["tool_calls"] for message in body["messages"] if message.get("tool_calls")]
