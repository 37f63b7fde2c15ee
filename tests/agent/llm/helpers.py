import anyio

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = {"role": "system", "content": "You are a helpful assistant. Reply with one or two short sentences."}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


async def items(llm, *messages):
    return [item async for item in llm(list(messages or [user("Hi")]))]


async def answer(llm, *messages):
    return "".join(await items(llm, *messages))


async def interrupt(llm, *messages):
    """Take one token, then close the reply under cancellation, as the pipeline does."""
    with anyio.CancelScope() as scope:
        stream = llm(list(messages or [user("Hi")]))
        first = await anext(stream)
        scope.cancel()
        await stream.aclose()
    return first


async def until(condition):
    with anyio.fail_after(10):
        while not condition():  # noqa: ASYNC110  (a server's thread makes it true)
            await anyio.sleep(0.005)
