"""Cuts a reply short. The history keeps only the words that were heard."""

import anyio

from firstword.agent import Agent


async def main() -> None:
    async with Agent(llm="paced") as agent:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(agent.reply, "Tell me something.")
            await anyio.sleep(1.5)
            agent.interrupt()
        print(agent.history[-1])


if __name__ == "__main__":
    anyio.run(main)
