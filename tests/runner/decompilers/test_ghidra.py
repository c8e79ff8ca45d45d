"""Finding and downloading the full Ghidra. None of this starts it."""

import hashlib
import io
import os
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nxrev_core.errors import UsageError
from nxrev_runner.decompilers.ghidra import inside_server, installation, jdk
from nxrev_runner.decompilers.ghidra.checks import full_ghidra_checks

DECOMPILE = "Ghidra/Features/Decompiler/os/linux_x86_64/decompile"
PROPERTIES = "Ghidra/application.properties"
FILES = {
    "x86.sla": ("", 0o600, 2026),
    "x86.slaspec": ("", 0o600, 2025),
    "support/launch.properties": ("", 0o600, 2025),
    PROPERTIES: ("application.version=12.1.3\napplication.java.min=21\n", 0o600, 2025),
    DECOMPILE: ("", 0o700, 2025),
}


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("NXREV_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.delenv(installation.VARIABLE, raising=False)
    monkeypatch.setattr(jdk, "SYSTEM_FOLDER", tmp_path / "jvm")
    monkeypatch.setattr(installation.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(installation, "PINNED", installation.PINNED._replace(url="unserved:"))


def make_jdk(home, version):
    (home / "lib/server").mkdir(parents=True)
    (home / "lib/server/libjvm.so").touch()
    (home / "release").write_text(f'IMPLEMENTOR="x"\nJAVA_VERSION="{version}"\n')
    return home


def make_installation(home):
    for name, (text, mode, _) in FILES.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
        (home / name).chmod(mode)
    return home


@contextmanager
def release_on_loopback(folder, monkeypatch):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, (text, mode, year) in FILES.items():
            member = zipfile.ZipInfo(f"ghidra_12.2_PUBLIC/{name}", (year, 1, 1, 0, 0, 0))
            member.external_attr = mode << 16
            archive.writestr(member, text)
    (folder / "ghidra.zip").write_bytes(packed.getvalue())
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/ghidra.zip"
        digest = hashlib.sha256(packed.getvalue()).hexdigest()
        monkeypatch.setattr(installation, "PINNED", installation.Release("12.2", 25, url, digest))
        yield folder / "ghidra.zip"
        server.shutdown()


def test_the_release_is_downloaded_once_and_keeps_its_modes_and_dates(tmp_path, monkeypatch):
    java, said = make_jdk(tmp_path / "jvm/25", "25.0.1"), []
    with release_on_loopback(tmp_path, monkeypatch):
        server = inside_server(said.append)
    assert inside_server(said.append) == server and len(said) == 1
    home = installation.find()
    assert server.environment == {"GHIDRA_INSTALL_DIR": str(home), "JAVA_HOME": str(java)}
    modes = [(home / name).stat().st_mode & 0o777 for name in (DECOMPILE, PROPERTIES, "support")]
    assert modes == [0o755, 0o644, 0o755]
    assert (home / "x86.sla").stat().st_mtime > (home / "x86.slaspec").stat().st_mtime


@pytest.mark.parametrize(
    ("damage", "words"), [(lambda file: os.truncate(file, 99), "SHA-256"), (os.unlink, "404")]
)
def test_a_bad_download_leaves_nothing(tmp_path, monkeypatch, damage, words):
    with release_on_loopback(tmp_path, monkeypatch) as archive:
        damage(archive)
        with pytest.raises(UsageError, match=f"{words}.*set GHIDRA_INSTALL_DIR"):
            installation.ensure(print)
    assert not any((tmp_path / "cache/ghidra").iterdir())


def test_a_jdk_that_is_too_old_is_named_before_any_download(tmp_path):
    make_jdk(tmp_path / "jvm/8", "1.8.0_402")
    make_jdk(tmp_path / "jvm/21", "21.0.2")
    with pytest.raises(UsageError, match="JDK 25 or later, and the newest here is 21, in"):
        inside_server(pytest.fail)
    assert [(check.name, check.ok) for check in full_ghidra_checks([])] == [
        ("Ghidra", True),
        ("JDK", False),
    ]


def test_the_users_installation_says_which_jdk_it_needs(tmp_path, monkeypatch):
    monkeypatch.setenv(installation.VARIABLE, str(make_installation(tmp_path / "my ghidra")))
    monkeypatch.setenv("JAVA_HOME", str(make_jdk(tmp_path / "old", "17")))
    java, settings = make_jdk(tmp_path / "jvm/21", "21.0.2"), tmp_path / "jvm.cfg"
    settings.touch()
    (java / "lib/jvm.cfg").symlink_to(settings)
    (java / "lib/src.zip").symlink_to(tmp_path / "not installed")
    folders = inside_server(pytest.fail).folders
    assert folders == (str(tmp_path / "my ghidra"), str(java), str(settings))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda home: (home / PROPERTIES).unlink(), "no installation of Ghidra"),
        (lambda home: (home / PROPERTIES).write_text("application.version=11.4"), "Ghidra 11"),
        (lambda home: (home / DECOMPILE).chmod(0o644), "cannot be run"),
    ],
)
def test_a_useless_installation_is_refused(tmp_path, monkeypatch, damage, words):
    damage(home := make_installation(tmp_path / "ghidra"))
    monkeypatch.setenv(installation.VARIABLE, str(home))
    [check] = full_ghidra_checks([])
    assert not check.ok and words in check.detail
