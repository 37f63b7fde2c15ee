# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "cartesia[websockets]==4.2.0", "deepgram-sdk==7.17.0", "elevenlabs==2.85.0", "hakim==1.0.0",
#     "openai[realtime]==3.76.1", "numpy", "trustme",
# ]
# ///
"""Checks the tests' strict stand-ins: each vendor's own SDK must get its audio from them, and break no rule.

    uv run --script benchmarks/cloud/sdks.py

Azure's SDK is left out: it speaks a proprietary WebSocket protocol, not the REST one that firstword uses.
ElevenLabs' has a client only for the plain socket, so firstword's multi-stream messages are not checked here.
"""

import asyncio
import os
import ssl
import sys
from base64 import b64decode
from pathlib import Path

import trustme

sys.path.append(str(Path(__file__).parents[2]))
from tests.tts.cloud import vendors
from tests.tts.cloud.servers import KEY, RATE, pcm_of

TEXT = "The kettle is on, and the tea is coming."


def openai_realtime(url):
    from openai import OpenAI

    with OpenAI(api_key=KEY, base_url=f"{url}/v1").realtime.connect(model="gpt-realtime-2.1-mini") as connection:
        connection.session.update(session={"type": "realtime", "audio": {"output": {"voice": "marin"}}})
        item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": TEXT}]}
        connection.response.create(
            response={"conversation": "none", "output_modalities": ["audio"], "instructions": "Read.", "input": [item]}
        )
        for event in connection:
            if event.type == "response.output_audio.delta":
                yield b64decode(event.delta)
            elif event.type == "response.done":
                return


def openai_speech(url):
    from openai import OpenAI

    speech = OpenAI(api_key=KEY, base_url=f"{url}/v1").audio.speech.with_streaming_response
    with speech.create(model="tts-1", voice="alloy", input=TEXT, response_format="pcm") as response:
        yield from response.iter_bytes()


def deepgram(url):
    from deepgram import DeepgramClient, DeepgramClientEnvironment
    from deepgram.speak.v1.types import SpeakV1Text

    socket_url = url.replace("http", "ws")
    here = DeepgramClientEnvironment(base=url, production=socket_url, agent=socket_url, agent_rest=url)
    speak = DeepgramClient(api_key=KEY, environment=here).speak.v1
    with speak.connect(model="aura-2-thalia-en", encoding="linear16", sample_rate=str(RATE)) as connection:
        connection.send_text(SpeakV1Text(text=TEXT))
        connection.send_flush()
        connection.send_close()
        yield from (message for message in connection if isinstance(message, bytes))


def elevenlabs(url):
    from elevenlabs.client import ElevenLabs

    client = ElevenLabs(api_key=KEY, base_url=url.replace("http", "https"))
    yield from client.text_to_speech.convert_realtime(
        "JBFqnCBsd6RMkjVDRZzb", text=iter([TEXT]), model_id="eleven_flash_v2_5", output_format=f"pcm_{RATE}"
    )


def cartesia(url):
    from cartesia import Cartesia

    client = Cartesia(api_key=KEY, base_url=url, websocket_base_url=url.replace("http", "ws"))
    with client.tts.websocket_connect() as connection:
        context = connection.context(
            model_id="sonic-3.5", voice="any", output_format=vendors.RAW_PCM, max_buffer_delay_ms=0, add_timestamps=True
        )
        context.push(TEXT[:18])
        context.push("", flush=True)
        context.push(TEXT[18:], continue_=False)
        yield from (response.audio for response in context.receive() if response.type == "chunk")


def hakim(url):
    from hakim import AsyncHakim

    async def speak():
        pieces = []
        async with (
            AsyncHakim(api_key=KEY, base_url=url) as client,
            client.audio.speech.stream_ws(model="hakim-fast-v1", voice="omar") as stream,
        ):
            await stream.send_speech({"input": TEXT})
            async for event in stream:
                if event["type"] == "speech.done":
                    break
                pieces.append(event.get("chunk", b""))
        return pieces

    return asyncio.run(speak())


def main():
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    failed = False
    with authority.cert_pem.tempfile() as os.environ["SSL_CERT_FILE"]:
        for client, stand_in in (
            (openai_realtime, vendors.OpenAI()),
            (openai_speech, vendors.Compatible()),
            (deepgram, vendors.Deepgram()),
            (elevenlabs, vendors.ElevenLabs(tls)),  # its SDK insists on TLS
            (cartesia, vendors.Cartesia()),
            (hakim, vendors.Hakim()),
        ):
            with stand_in:
                exact = b"".join(client(stand_in.root)) == pcm_of(TEXT)
            print(f"{client.__name__:16} exact audio: {exact}; broken rules: {stand_in.broken_rules}")
            failed |= not exact or bool(stand_in.broken_rules)
    sys.exit(failed)


if __name__ == "__main__":
    main()
