"""A Ray cluster of its own that runs a config with `serve run`, until standard input closes. And its backends."""

import os
import sys

from firstword.agent import Agent
from firstword.pipeline.contracts import ToolCall
from tests.agent.hearing import fakes
from tests.fakes import ToneVoice

voice, transcriber = ToneVoice(), fakes.transcriber()

# A replica imports this module for its backends, and then opens a port that Ray has no setting to keep on loopback.
if replica := sys.modules.get("ray.serve._private.replica"):
    add_port = replica.add_port_to_grpc_server
    replica.add_port_to_grpc_server = lambda server, address: add_port(server, address.replace("[::]", "127.0.0.1"))


def process() -> int:
    return os.getpid()


async def llm(messages, tools):
    yield f"Process {messages[-1]['content']}" if messages[-1]["role"] == "tool" else ToolCall("1", "process", "{}")


agent = Agent(llm, greeting="Hello.", tools=[process])

if __name__ == "__main__":
    import ray
    from ray.serve.scripts import cli

    config, folder = sys.argv[1:]
    ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=80 << 20, _temp_dir=folder)
    try:
        cli(["run", config, "--non-blocking"], standalone_mode=False)
        sys.stdin.read()
    finally:
        ray.shutdown()
