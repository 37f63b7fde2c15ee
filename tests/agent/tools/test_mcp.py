"""Against real MCP servers, made with the protocol's own package."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from firstword.agent import Agent, FirstwordError
from firstword.agent.testing import ScriptedLLM, calls
from firstword.agent.tools import mcp
from tests.fakes import Recorder, ToneVoice
from tests.llm_server import dead_url
from tests.system import running

pytestmark = pytest.mark.anyio
COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


def agent_with(*servers, **options):
    async def result(name, **arguments):
        llm._steps += [calls(name, **arguments), "Done."]
        await agent.reply("Go.")
        return agent.history[-2]["content"]

    llm = ScriptedLLM(first_token_s=0, token_s=0)
    agent = Agent(llm, ToneVoice(), sink=Recorder(real_time=False), mcp_servers=list(servers), **options)
    agent.result, agent.llm = result, llm
    return agent


@pytest.mark.peers
async def test_a_child_serves_tools_and_is_started_again_when_it_dies(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-the-childs")
    async with agent_with({"command": shlex.join(COMMAND), "env": {"DISH": "soup"}}, tool_timeout_s=60) as agent:
        assert await agent.result("add", a=2, b=3) == "5"
        assert (await agent.result("add", a="two")).startswith("Error")
        first, *environment = (await agent.result("kitchen_process")).split()
        assert environment == ["soup", "None"]
        assert (await agent.result("die")).startswith("Error: the tool's server failed")
        second = (await agent.result("kitchen_process")).split()[0]
        os.kill(int(second), signal.SIGKILL)  # while it is idle
        await anyio.sleep(0.2)
        third = (await agent.result("kitchen_process")).split()[0]
    assert len({first, second, third}) == 3
    with pytest.raises(ProcessLookupError):
        os.kill(int(third), 0)


async def test_a_url_serves_the_tools_that_are_allowed_and_a_clash_names_both_sides():
    def add(): ...

    with running([*COMMAND, "http"], stdout=subprocess.PIPE, text=True) as server:
        url = server.stdout.readline().strip()
        async with agent_with({"url": url, "tools": ["add"]}) as agent:
            assert (await agent.result("add", a=2, b=3), agent.llm.tools) == ("5", ["add"])
            assert "no tool named die" in await agent.result("die")
        for agent, cause in [
            (agent_with(url, tools=[add]), f"named add, from a function and from the MCP server {url}"),
            (agent_with({"url": url, "tools": ["subtract"]}), "no tool 'subtract', but only add"),
        ]:
            with pytest.raises(FirstwordError, match=cause):
                async with agent:
                    pass


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ("nonesuch-server --key sesame", "cannot start the MCP server nonesuch-server "),
        ({"command": [sys.executable, "-c", "pass"]}, "cannot start the MCP server .*python"),
        (f"{dead_url()}?key=sesame", "cannot start the MCP server http://127.0.0.1"),
        ({"comand": "x"}, "a bad key or value, 'comand'"),
        ("server 'unclosed", "close its quotes"),
    ],
    ids=range(5),
)
async def test_a_server_that_cannot_start_is_named_without_its_key(server, cause):
    with pytest.raises(FirstwordError, match=cause) as refused:
        async with agent_with(server):
            pass
    assert "sesame" not in str(refused.value)


async def test_every_page_of_tools_is_read():
    async def list_tools(cursor):
        return SimpleNamespace(tools=[cursor], next_cursor={None: "b", "b": "c"}.get(cursor))

    assert await mcp._listed(SimpleNamespace(list_tools=list_tools)) == [None, "b", "c"]


@pytest.mark.peers
async def test_a_command_may_have_a_tilde_and_a_number_in_its_env(monkeypatch):
    monkeypatch.setenv("HOME", str(Path(__file__).parent))
    async with agent_with({"command": [sys.executable, "~/mcp_server.py"], "env": {"DISH": 123456789}}) as agent:
        assert "123456789" in await agent.result("kitchen_process")


@pytest.mark.peers
async def test_a_server_that_is_listed_twice_is_started_once():
    async with agent_with(shlex.join(COMMAND), shlex.join(COMMAND)) as agent:
        assert await agent.result("add", a=1, b=2) == "3"


def test_one_table_needs_no_list():
    assert Agent(mcp_servers={"command": "kitchen"}).settings.mcp_servers == [{"command": "kitchen"}]
