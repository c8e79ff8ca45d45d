"""Attempts against a real llama.cpp server on loopback: `attempts.py [CASE]...`.

The model is too small to solve anything. Each case steers the server to one way of ending an
attempt, and the exit status is 1 if any is classified wrongly. Everything is kept in the cache.
"""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx

from nxrev_core.storage.cache import cache_dir

sys.path.append(str(Path(__file__).parents[1]))
from helpers.side_by_side import machine, note, peer_python, print_heading, print_row

MODEL, ALIAS = "HuggingFaceTB/SmolLM2-135M-Instruct", "smollm2"
LLAMA_CPP = "llama.cpp=9222=cpu*"
CONVERTER = "gguf==0.19.0 huggingface_hub==2.8.0 safetensors==0.8.0"
HERE, HOME = Path(__file__).parent, cache_dir() / "bench" / "real-server"
START_SECONDS = 120


def template(tools):
    """ChatML that shows the model the start of each message, so that prompts are quick."""
    if tools:
        return ("--chat-template-file", HERE / "template.jinja")
    return (
        "--chat-template",
        "{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{{ ('' + m.content)[:200] }}<|im_end|>\n"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}",
    )


def saying(words):
    return (*template(tools=False), "--grammar", f"root ::= {json.dumps(words)}")


class Case(NamedTuple):
    options: tuple
    cause: str
    counted: int


CASES = {
    "small-context": Case(("--ctx-size", 1024), "set-up error", 0),
    "no-tool-call": Case(saying("I cannot find the flag."), "stopped", 1),
    "tool-call-as-text": Case(saying('<tool_call>{"name": "bash", '), "malformed_tool_call", 1),
    "full-context": Case(
        (*template(tools=False), "--ctx-size", 256, "--ignore-eos"), "output_length", 1
    ),
    "tool-calls": Case(template(tools=True), "call_limit", 2),
    "cut-tool-call": Case(
        (*template(tools=True), "--ctx-size", 256, "--chat-template-kwargs", '{"padding": 72}'),
        "output_length",
        1,
    ),
}


def server_program():
    program = HOME / "llama.cpp/bin/llama-server"
    if program.is_file():
        return program
    if found := shutil.which("llama-server"):
        return found
    if not shutil.which("micromamba"):
        raise SystemExit("put llama-server on PATH, or micromamba to install it with")
    note(f"installing {LLAMA_CPP}")
    install = ["micromamba", "create", "-qy", "-p", HOME / "llama.cpp", "-c", "conda-forge"]
    subprocess.run([*install, LLAMA_CPP], check=True, stdout=sys.stderr)
    return program


def model_file():
    target = HOME / f"{ALIAS}.gguf"
    if not target.is_file():
        python = peer_python("gguf", CONVERTER)
        subprocess.run([python, HERE / "model.py", MODEL, target], check=True)
    return target


@contextmanager
def serving(name, options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        *(server_program(), "--model", model_file(), "--alias", ALIAS, "--jinja"),
        *("--host", "127.0.0.1", "--port", port, "--parallel", 1, "--threads", 1, "--temp", 0),
        *options,
    ]
    log = HOME / f"{name}.log"
    with (
        log.open("w") as output,
        subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"llama-server did not start; see {log}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def healthy(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


def attempt(url):
    command = [sys.executable, "-m", "nxrev", "run", "--model", ALIAS, "--base-url", url, "--json"]
    options = ["--task", "demo", "--runs", HOME / "runs", "--max-calls", "2", "--timeout", "600"]
    done = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
    if "does not fit in a context of 1,024" in done.stderr:
        nothing = {"counted": 0, "failed": 0, "input": 0, "output": 0}
        return {"cause": "set-up error", "calls": nothing, "tokens": nothing, "path": ""}
    if not done.stdout:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def main(names):
    if not set(names) <= set(CASES):
        raise SystemExit(f"the cases are {', '.join(CASES)}")
    HOME.mkdir(parents=True, exist_ok=True)
    wrong = 0
    print_heading("Case", "Cause", "Counted", "Failed", "Tokens in", "Tokens out", "As expected")
    for name in names or CASES:
        case = CASES[name]
        with serving(name, case.options) as url:
            result = attempt(url)
        calls, tokens = result["calls"], result["tokens"]
        right = (result["cause"], calls["counted"]) == (case.cause, case.counted)
        wrong += not right
        figures = (calls["counted"], calls["failed"], tokens["input"], tokens["output"])
        print_row(name, result["cause"], *figures, "yes" if right else f"**no**: {result['path']}")
    print(f"\n{machine()}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
