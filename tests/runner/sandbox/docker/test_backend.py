"""What only the docker back end has. The sandbox and end-to-end tests run on it too."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
import zipfile
from contextlib import ExitStack

import pytest
from aiohttp import web

from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.records import control
from nxrev_core.records.attempt import ModelSettings
from nxrev_runner.attempt.services import open_harness
from nxrev_runner.sandbox import choose_backend
from nxrev_runner.sandbox.base import InsideServer
from nxrev_runner.sandbox.docker import box, images
from nxrev_runner.sandbox.docker.engine import Engine, uninterrupted
from nxrev_runner.sandbox.docker.project import Project, new_project
from nxrev_runner.sandbox.docker.services import service_user
from support.command import FLAG, KEY, User, docker_objects, docker_project, wait_for
from support.upstream import MODEL, Say, Tool, Upstream, model_entry


def output_of(docker, container, *command):
    return docker.exec_start(docker.exec_create(container, command)).decode()


def test_two_runs_at_once_are_locked_down_and_apart(docker, tmp_path):
    gate = threading.Event()
    step = Say("Here.", [Tool("grader_submit_flag", flag=FLAG)], gate=gate)
    with ExitStack() as stack:
        upstream = stack.enter_context(Upstream(step, key=KEY))
        users, runners = [], []
        for name in ("one", "a b,c:$d"):
            (tmp_path / name).mkdir()
            users.append(user := User((tmp_path / name).resolve(), "docker"))
            user.runs.mkdir(mode=0o700)
            user.environment["NXREV_API_KEY"] = KEY
            runners.append(stack.enter_context(user.start(*user.run_arguments(upstream))))
        wait_for(lambda: upstream.open_streams == 2 or any(each.poll() for each in runners))
        assert upstream.open_streams == 2, [each.communicate() for each in runners if each.poll()]
        projects = list(map(docker_project, runners))
        first, second = (
            {
                each["Name"].split("-", 2)[2].removesuffix("-1").split("-")[-1]: each
                for each in found
            }
            for found in (map(docker.inspect_container, docker_objects(p)[0]) for p in projects)
        )
        sockets = output_of(docker, first["runner"]["Id"], "find", "/run", "-type", "s").split()
        tools = "ls /opt/nxrev /opt/agents /opt/venv/lib/*/site-packages"
        in_grader = output_of(docker, first["grader"]["Id"], "sh", "-c", tools).split()
        for name in ("proxy", "grader", "ghidra_mcp", "runner"):
            check = docker.exec_create(
                first[name], first[name]["Config"]["Healthcheck"]["Test"][1:]
            )
            docker.exec_start(check)
            assert docker.exec_inspect(check)["ExitCode"] == 0, name
        gate.set()
        results = [user.result_of(runner) for user, runner in zip(users, runners, strict=True)]

    assert [result.outcome for result in results] == ["pass", "pass"]
    assert first.keys() == {"proxy", "grader", "ghidra_mcp", "runner", "shell"}
    for name, container in first.items():
        host = container["HostConfig"]
        assert container["Config"]["User"].split(":")[0] not in ("", "0", "root"), name
        assert (host["ReadonlyRootfs"], host["CapDrop"]) == (True, ["ALL"]), name
        assert host["Memory"] and host["NanoCpus"] and host["PidsLimit"], name
        assert host["NetworkMode"] == ("bridge" if name == "proxy" else "none"), name
        assert not host["PortBindings"], name
        assert host.get("Init") is False, name
        assert KEY not in json.dumps(container) and FLAG not in json.dumps(container), name
        binds = [mount["Source"] for mount in container["Mounts"] if mount["Type"] == "bind"]
        assert binds == ([str(users[0].runs)] if name in ("proxy", "grader") else []), name
    ours, theirs = (
        {mount["Source"] for each in run.values() for mount in each["Mounts"]} - {""}
        for run in (first, second)
    )
    assert not ours & theirs
    assert not any("control" in mount.get("Name", "") for mount in first["runner"]["Mounts"])
    assert sorted(sockets) == [f"/run/{n}/socket" for n in ("ghidra", "grader", "link", "proxy")]
    assert "nxrev_grader" in in_grader
    assert not {"nxrev_ghidra", "nxrev_runner", "opencode", "reoxide"} & set(in_grader)
    assert {path.stat().st_uid for path in users[0].runs.rglob("*")} == {os.getuid()}
    assert [docker_objects(project) for project in projects] == [([], [])] * 2
    assert users[0].folder.attempt().versions.keys() >= {"docker", "decompiler", "loop"}


def test_a_killed_container_is_named_and_no_cpu_limit_is_set_where_none_can_be(
    docker, tmp_path, monkeypatch
):
    monkeypatch.setattr(Engine, "about", docker.info() | {"CpuCfsQuota": False})

    async def kill(services, part):
        with pytest.raises(HarnessError, match=f"^the box's {part} part ended"):
            async with services.box({}, InsideServer()) as opened:
                containers, _ = docker_objects(services.project.name)
                hosts = [docker.inspect_container(each)["HostConfig"] for each in containers]
                assert [host["NanoCpus"] for host in hosts] == [0] * 5
                name = box.TEMPLATES[part]
                docker.kill(next(each for each in containers if each["Names"][0].endswith(name)))
                await opened.failure()

    async def scenario():
        async with choose_backend("docker", print).services(tmp_path, "secret") as services:
            for part in box.TEMPLATES:
                await kill(services, part)
        return services.project.name

    assert docker_objects(asyncio.run(scenario())) == ([], [])


def test_a_refused_mount_gets_dockers_own_reason_and_the_fix(tmp_path, monkeypatch):
    said = (
        "Container x Starting\nError response from daemon: Mounts denied:\n"
        "The path /tmp/runs is not shared from the host.\nSee the docs for more info."
    )
    (tmp_path / "docker").write_text(f"#!/bin/sh\necho '{said}' >&2; exit 1\n")
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(UsageError, match=r"/tmp/runs is not shared.*such as your home"):
        Project(Engine(""), "name", {}, sys.__stderr__.fileno()).compose("up")


def test_a_server_on_the_ipv6_loopback_alone_is_reached(docker, tmp_path):
    try:
        listener = socket.create_server(("::1", 0), family=socket.AF_INET6)
    except OSError:
        pytest.skip("this machine has no ::1")
    url = f"http://[::1]:{listener.getsockname()[1]}/v1"

    async def models(_):
        return web.json_response({"data": [model_entry(context_length=12345, top_provider={})]})

    async def scenario():
        app = web.Application()
        app.router.add_get("/v1/models", models)
        await (server := web.AppRunner(app)).setup()
        await web.SockSite(server, listener).start()
        backend, upstream = choose_backend("docker", print), control.Upstream(base_url=url)
        try:
            async with open_harness(backend, {}, tmp_path, upstream) as harness:
                return await harness.check_model(ModelSettings(id=MODEL))
        finally:
            await server.cleanup()

    assert asyncio.run(scenario()).context_length == 12345


@pytest.mark.parametrize(
    ("about", "system", "kernel", "expected"),
    [
        ({}, "linux", "6.8.0", "1234:56"),
        ({"SecurityOptions": ["name=rootless"]}, "linux", "6.8.0", "65534:0"),
        ({"OperatingSystem": "Docker Desktop"}, "linux", "6.8.0", "65534:0"),
        ({"OperatingSystem": "Docker Desktop"}, "linux", "6.6-microsoft-standard-WSL2", "1234:56"),
        ({"OperatingSystem": "Docker Desktop"}, "darwin", "24.0.0", "1234:56"),
    ],
)
def test_the_services_run_as_one_who_can_write_the_logs(about, system, kernel, expected):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Engine, "about", {"OperatingSystem": "Debian"} | about)
        patch.setattr(sys, "platform", system)
        patch.setattr(os, "uname", lambda: os.uname_result(("", "", kernel, "", "")))
        patch.setattr(os, "getuid", lambda: 1234)
        patch.setattr(os, "getgid", lambda: 56)
        assert service_user(Engine("")) == expected


def test_clean_up_waits_for_a_call_however_often_every_task_is_cancelled():
    release, order = threading.Event(), []

    def create():
        release.wait(60)
        order.append("created")

    async def command():
        try:
            await uninterrupted(create)
        finally:
            order.append("cleaned up")

    async def scenario():
        running = asyncio.create_task(command())
        for _ in range(10):
            await asyncio.sleep(0)
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
        release.set()
        await asyncio.wait([running])
        assert running.cancelled()

    asyncio.run(scenario())
    assert order == ["created", "cleaned up"]


def test_every_setting_of_a_template_is_applied(docker):
    with new_project(Engine.find(), {}) as project:
        templates = project.templates()
        project.remove()
    by_hand = {"command", "healthcheck", "image", "platform", "tmpfs", "user", "volumes"}
    for name in box.TEMPLATES.values():
        used = {key for key, value in templates[name].items() if value is not None}
        assert used - {"build", "profiles"} <= by_hand | box.HOST_SETTINGS.keys()


def test_an_installed_package_has_the_same_images(docker, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=images.recipes(), check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    show = (
        "from nxrev_runner.sandbox.docker import engine, images\n"
        "print(images.recipes())\n"
        "for name in images.NAMES: print(images.Image.describe(name, engine.Engine.find()).tag)"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where, *tags = subprocess.check_output(
        [sys.executable, "-c", show], cwd=tmp_path, env=environment, text=True
    ).splitlines()

    assert (tmp_path / "site/nxrev_recipes/compose.yaml").samefile(f"{where}/compose.yaml")
    assert tags == [images.Image.describe(name, Engine.find()).tag for name in images.NAMES]


def test_a_change_to_its_source_makes_an_image_stale(docker):
    image = images.Image.describe("grader", Engine.find())
    path = "core/nxrev_core/taskspec/answer.py"
    changed = images.Image("grader", image.platform, image.context | {path: b""})

    assert path in image.context
    assert docker.images(image.tag) and not docker.images(changed.tag)


def test_a_missing_compose_plugin_is_named(docker, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", Engine.find().host)
    (tmp_path / "docker").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    assert "Compose plugin is missing" in choose_backend("docker", print).obstacle()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("client", "socket", "told"),
    [
        (False, "absent", "Docker is not installed; install"),
        (True, "absent", "no Docker engine answers at unix://"),
        (True, "closed", "usermod -aG docker"),
    ],
)
def test_an_engine_that_cannot_be_used_gets_one_line(tmp_path, client, socket, told):
    user = User(tmp_path, "docker")
    (tmp_path / "closed").touch(mode=0)
    if client:
        (tmp_path / "docker").touch(mode=0o755)
    settings = [f"PATH={tmp_path}", f"DOCKER_HOST=unix://{tmp_path}/{socket}"]
    unprivileged = ["bwrap", "--unshare-user", "--uid", "1", "--dev-bind", "/", "/"]
    command = [sys.executable, "-m", "nxrev", "shell", "--task", user.task, "--backend", "docker"]
    done = subprocess.run(
        [*unprivileged, "--cap-drop", "ALL", "env", *settings, *command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )

    (line,) = done.stderr.splitlines()
    assert told in line
    assert done.returncode == 2
