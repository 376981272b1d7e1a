"""bothy's helper: keeps the programs that come on stdin in memory, and runs one."""
import json
import os
import sys
import zlib

job = json.loads(sys.stdin.buffer.read())
home = f"/dev/shm/.bothy-{os.getuid()}"
place = f"{home}/{zlib.crc32(repr(job['programs']).encode()):x}"
if not os.path.isdir(place):
    draft = f"{place}.{os.getpid()}"
    os.makedirs(home, 0o700, exist_ok=True)
    os.mkdir(draft)
    for name, text in job["programs"].items():
        with open(f"{draft}/{name}", "w", encoding="utf-8") as file:
            file.write(text)
    try:
        os.rename(draft, place)
    except OSError:  # Another was first.
        __import__("shutil").rmtree(draft)
sys.path.insert(0, place)
sys.dont_write_bytecode = False
__import__("bothy_wire").main(job["module"], job["action"], job["request"])
