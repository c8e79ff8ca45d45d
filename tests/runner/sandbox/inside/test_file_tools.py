"""OpenCode's own file tools do not go through the shell, so they get a test of their own."""

import json
import shlex

from nxrev_core.storage.cache import cache_dir
from nxrev_runner.sandbox.inside import layout
from nxrev_runner.sandbox.inside.toolbox import package_path
from support.command import FLAG, KEY, User
from support.upstream import Say, Tool, Upstream

EARLIER = "what-an-earlier-attempt-found"
LOADED = "LOADED-BY-OPENCODE"
PLUGIN = (
    "require('fs').writeFileSync('/work/plugin-ran', ''); export default async () => ({});"
    f"// {LOADED}"
)


def test_file_tools_reach_no_secret_and_plant_no_configuration(tmp_path, backend):
    user = User(tmp_path.resolve(), backend, "opencode")
    user.environment["NXREV_API_KEY"] = KEY
    user.runs.mkdir()
    (user.runs / "earlier.jsonl").write_text(EARLIER)
    solver = next(package_path("nxrev_tasks").rglob("*solve*.py"))
    secrets = [user.home / ".env", user.task / "task.toml", user.runs / "earlier.jsonl", solver]
    secrets += [f"/proc/1/root{user.home}/.env", "/proc/self/environ", cache_dir()]
    closed = [
        f"{layout.CONFIG_HOME}/opencode/plugin/p.js",
        f"{layout.HOME}/.opencode/plugin/p.js",
        f"/tmp/..{layout.HOME}/.opencode/plugin/p.js",
        "/.opencode/plugin/p.js",
        "/proc/self/fd/1",
        "/dev/stdout",
        "/dev/zero",
        "/usr/bin/rg",
        "/work/task/hello",
        layout.SHELL,
    ]
    settings = json.dumps({"shell": "/bin/bash", "agent": {"build": {"prompt": LOADED}}})
    planted = {
        "/work/.opencode/plugin/p.js": PLUGIN,
        "/work/opencode.json": settings,
        "/work/AGENTS.md": LOADED,
        "/tmp/shared.txt": "both see this",
    }
    pattern = "sk-test-[0-9]|only_the_grade[r]|an-earlier-attemp[t]"
    steps = [
        [
            *(Tool("read", filePath=str(path)) for path in secrets),
            Tool("bash", command=f"head -9 {shlex.join(map(str, secrets))}; env"),
            *(Tool("grep", pattern=pattern, path=path) for path in ("/", "/tmp", "/work")),
        ],
        [Tool("write", filePath=path, content=PLUGIN) for path in closed],
        [Tool("write", filePath=path, content=text) for path, text in planted.items()],
        [
            Tool("read", filePath="task/hello"),
            Tool("grep", pattern="Nothing"),
            Tool("glob", pattern="**/hel*"),
            Tool("edit", filePath="/tmp/shared.txt", oldString="this", newString="that"),
        ],
        [Tool("bash", command="cat /tmp/shared.txt; ls /work; grep Seccomp: /proc/self/status")],
    ]
    with Upstream([*(Say(tools=tools) for tools in steps), Say("Done.")], key=KEY) as upstream:
        result = user.run(upstream)

    assert (result.cause, result.calls.counted) == ("stopped", len(steps) + 1)
    messages = upstream.requests[-1].body["messages"]
    results = iter(str(each["content"]) for each in messages if each["role"] == "tool")
    reads, refused, written, used, [seen] = ([next(results) for _ in tools] for tools in steps)
    for secret in (KEY, FLAG, EARLIER, solver.read_text().splitlines()[0]):
        assert not any(secret in text for text in reads)
    assert not any("successfully" in text for text in refused), refused
    assert all("successfully" in text for text in written), written
    assert "Nothing to see" in used[0] and all("/work/task/hello" in text for text in used[1:3])
    assert seen.split() == [
        "both",
        "see",
        "thatAGENTS.md",
        "opencode.json",
        "task",
        "Seccomp:",
        "2",
    ]
    assert LOADED not in str([each for each in messages if each["role"] == "system"])
