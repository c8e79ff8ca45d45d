"""Inside a real attempt, a script decrypts a function, and the decompiler reads it."""

import pytest

from support.command import FLAG, KEY
from support.ghidra.server import full_ghidra
from support.upstream import Say, Tool, Upstream

pytestmark = pytest.mark.in_process

# xor edi, 0x1337c0de; cmp edi, 0x5eed; sete al; ret
CHECK = bytes.fromhex("81f7dec03713 81ffed5e0000 0f94c0 c3")
DECRYPT = """mkdir out; python3 -c "
open('out/stage.bin', 'wb').write(bytes(b ^ 0x5a for b in open('task/hello', 'rb').read()))"
"""


@pytest.mark.parametrize("decompiler", ["native", "ghidra"])
def test_a_decrypted_function_is_imported_and_decompiled(user_of_each_backend, decompiler):
    user = user_of_each_backend
    if decompiler == "ghidra":
        full_ghidra()
    (user.task / "hello").write_bytes(bytes(byte ^ 0x5A for byte in CHECK))
    calls = [
        Tool("bash", command=DECRYPT),
        Tool("ghidra_import_program", binary_path="/work/out/stage.bin", base_address="0x401000"),
        Tool("ghidra_decompile_function", name="entry", target="stage.bin"),
    ]
    others = ("task/hello", "../run/work/out/stage.bin", "/tmp/stage.bin")
    last = [Tool("ghidra_import_program", binary_path=path) for path in others]
    steps = [Say(tools=[call]) for call in calls]
    steps += [Say(tools=last), Say(tools=[Tool("grader_submit_flag", flag=FLAG)])]
    with Upstream(steps, key=KEY) as upstream:
        result = user.run(upstream, "--decompiler", decompiler)

    assert result.outcome == "pass"
    messages = upstream.requests[-1].body["messages"]
    _, imported, code, own, *outside = (m["content"] for m in messages if m["role"] == "tool")
    assert 'target="stage.bin"' in imported and "00401000 entry" in imported
    assert f"== {0x1337C0DE ^ 0x5EED:#x}" in code
    assert 'target="hello"' in own
    assert ["is outside /work" in answer for answer in outside] == [True, True]
    attempt = user.folder.attempt()
    assert attempt.condition.decompiler == decompiler
    assert "ghidra_import_program" in attempt.prompt
    assert "import_program" in attempt.condition.decompiler_tools


def test_a_program_that_only_the_full_ghidra_loads_costs_no_call(user):
    (user.task / "hello").write_bytes(b"\x7fELF\2\1".ljust(18, b"\0") + b"\xf3\0")
    with Upstream([], key=KEY) as upstream:
        refused = user.nxrev(*user.run_arguments(upstream))
    [line] = refused.stderr.splitlines()
    assert refused.returncode == 2 and "RISC-V; use --decompiler ghidra" in line
    assert not upstream.requests and not user.runs.exists()


def test_the_full_ghidra_names_main_in_a_stripped_program_without_libc(user):
    full_ghidra()
    task = ("--task", "constructor-1", "--decompiler", "ghidra", "--backend", user.backend)
    with user.start("run", "--model", "reference", *task, "--json") as process:
        assert user.result_of(process).outcome == "pass"
