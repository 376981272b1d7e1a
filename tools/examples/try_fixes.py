"""Tries several fixes for one bug at once, each in a fork of the same workspace, and prints the one that works."""

import asyncio

import bothy.aio

BUGGY = "def mean(values):\n    return sum(values) // len(values)\n"
TEST = "from stats import mean\nassert mean([1, 2]) == 1.5\n"
FIXES = ["sum(values) % len(values)", "sum(values) / len(values)", "max(values)"]


async def attempt(fork: bothy.aio.Workspace, fix: str) -> None:
    try:
        await fork.files.write_text("stats.py", BUGGY.replace("sum(values) // len(values)", fix))
        result = await fork.run(["python3", "-B", "test.py"], timeout=30)
        print("passes:" if result.exit_code == 0 else "fails: ", fix)
    finally:
        await fork.delete()


async def main() -> None:
    async with bothy.aio.Client() as client, client.sandbox() as box:
        await box.files.write_text("stats.py", BUGGY)
        await box.files.write_text("test.py", TEST)
        await asyncio.gather(*map(attempt, await box.fork_many(len(FIXES)), FIXES))


asyncio.run(main())
