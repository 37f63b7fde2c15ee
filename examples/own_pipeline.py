"""Times a hand-written assistant, built from plain openai and piper-tts calls, with no firstword Agent.

piper-tts brings its own onnxruntime, so run this in an environment of its own: see docs/traces.md.
"""

import argparse
import os

from openai import OpenAI
from piper import PiperVoice

from firstword.pipeline.trace import record_turn

PROMPTS = ("Why is the sky blue?", "How do I make a good cup of tea?", "What causes the tides?")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True, help="the base URL of an OpenAI-compatible server")
    parser.add_argument("--model", required=True)
    parser.add_argument("--voice", required=True, help="a Piper voice's .onnx file")
    parser.add_argument("--trace", default="own.jsonl")
    options = parser.parse_args()

    client = OpenAI(base_url=options.url, api_key=os.environ.get("LLM_API_KEY", "none"))
    voice = PiperVoice.load(options.voice)
    for number, prompt in enumerate(PROMPTS):
        with record_turn(options.trace, prompt=prompt, cold=number == 0) as recorder:
            reply = ""
            messages = [{"role": "user", "content": prompt}]
            for chunk in client.chat.completions.create(model=options.model, messages=messages, stream=True):
                if chunk.choices and (text := chunk.choices[0].delta.content):
                    recorder.token(text)
                    reply += text
            with recorder.stage("tts"):
                sentences = list(voice.synthesize(reply))
            for sentence in sentences:
                recorder.audio(sentence.audio_int16_bytes, sentence.sample_rate)  # and hand it to your player
        print(f"{prompt} {recorder.turn.ttfaw_ms} ms: {recorder.turn.waits}")
    print(f"For percentiles, advice and a report: firstword profile {options.trace} --report report.html")


if __name__ == "__main__":
    main()
