"""The real proxy as a process, driven as the runner and the agent drive it."""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest

from nxrev_core.records.control import SECRET_VARIABLE
from nxrev_core.storage.folder import AttemptFolder
from support.upstream import MODEL, Upstream

SECRET = "control-secret"
KEY = "sk-test-0123456789abcdef"
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
PROMPT = [{"role": "user", "content": "Find the flag."}]
CALL = {"id": "1", "type": "function", "function": {"name": "bash", "arguments": "{}"}}
LATER = [*PROMPT, {"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": "out"}]


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def _client(socket, token):
    return httpx.Client(
        transport=httpx.HTTPTransport(uds=str(socket), verify=False),
        base_url="http://proxy",
        headers={"Authorization": f"Bearer {token}"},
        timeout=60,
    )


class RunningProxy:
    def __init__(self, root, process):
        self.root, self.process = root, process
        self.control = _client(root / "control", SECRET)

    def use(self, base_url, api_key=KEY, **more):
        upstream = {"base_url": base_url, "api_key": api_key, **more}
        return self.control.put("/upstream", json=upstream)

    @contextmanager
    def attempt(self, *, model=None, script=None, required_tools=(), **limits):
        name = uuid.uuid4().hex
        (self.root / name).mkdir()
        registration = {
            "folder": name,
            "token": name[::-1],
            "limits": limits,
            "model": {"id": MODEL, **(model or {})},
            "script": script,
            "required_tools": required_tools,
        }
        with ExitStack() as stack:
            holding = self.control.stream("PUT", f"/attempts/{name}", json=registration)
            lease = stack.enter_context(holding)
            assert lease.status_code == 200
            agent = stack.enter_context(_client(self.root / "agent", name[::-1]))
            yield OpenAttempt(self, name, lease, agent)


class OpenAttempt:
    def __init__(self, proxy, name, lease, agent):
        self.control, self.name, self.lease, self.agent = proxy.control, name, lease, agent
        self.token = name[::-1]
        self.folder = AttemptFolder(proxy.root / name)
        self._lines = lease.iter_lines()

    def _arguments(self, fields):
        body = {"messages": PROMPT, "tools": TOOLS, "stream": True, **fields}
        return {"method": "POST", "url": "/v1/chat/completions", "content": json.dumps(body)}

    def ask(self, **fields):
        return self.agent.request(**self._arguments(fields))

    def stream(self, **fields):
        return self.agent.stream(**self._arguments(fields))

    def verdicts(self, **verdicts):
        self.control.put(f"/attempts/{self.name}/verdicts", json=verdicts).raise_for_status()

    def status_when(self, condition):
        return wait_for(lambda: condition(status := json.loads(next(self._lines))) and status)

    def close(self):
        """Return the last status."""
        return self.control.delete(f"/attempts/{self.name}").raise_for_status().json()

    def calls(self):
        return list(self.folder.calls())

    def ends(self):
        return [call.end for call in self.calls()]


@contextmanager
def running_proxy(**environment):
    # Not under pytest's folder: a socket's path has a short limit.
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        command = [sys.executable, "-m", "nxrev_proxy", "--runs", root, "--until-stdin-closes"]
        command += ["--agent-socket", root / "agent", "--control-socket", root / "control"]
        environment = {**os.environ, SECRET_VARIABLE: SECRET, **environment}
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
            wait_for((root / "control").exists)
            proxy = RunningProxy(root, process)
            with proxy.control:
                yield proxy
        assert process.returncode == 0


@pytest.fixture(scope="session")
def proxy():
    with running_proxy() as running:
        yield running


@pytest.fixture
def start(proxy):
    """`start(steps, **settings)` gives an open attempt, and the upstream that plays the steps."""
    with ExitStack() as stack:

        def start(steps=None, **settings):
            upstream = stack.enter_context(Upstream(steps))
            proxy.use(upstream.url).raise_for_status()
            return stack.enter_context(proxy.attempt(**settings)), upstream

        yield start
