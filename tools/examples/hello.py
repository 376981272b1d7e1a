"""Runs one command in a fresh sandbox."""

import bothy

with bothy.Client() as client:
    result = client.run(["python3", "-c", "print(6 * 7)"])
    print(result.stdout, end="")
