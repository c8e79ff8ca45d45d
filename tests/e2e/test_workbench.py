"""Inside a real attempt, a script decrypts a function, and the decompiler reads it."""

import pytest

from support.command import FLAG, KEY
from support.upstream import Say, Tool, Upstream

pytestmark = pytest.mark.slow

# xor edi, 0x1337c0de; cmp edi, 0x5eed; sete al; ret
CHECK = bytes.fromhex("81f7dec03713 81ffed5e0000 0f94c0 c3")
DECRYPT = """mkdir out; python3 -c "
open('out/stage.bin', 'wb').write(bytes(b ^ 0x5a for b in open('task/hello', 'rb').read()))"
"""


def test_a_decrypted_function_is_imported_and_decompiled(user):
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
        result = user.run(upstream)

    assert result.outcome == "pass"
    messages = upstream.requests[-1].body["messages"]
    _, imported, code, own, *outside = (m["content"] for m in messages if m["role"] == "tool")
    assert 'target="stage.bin"' in imported and "00401000 entry" in imported
    assert f"== {0x1337C0DE ^ 0x5EED:#x}" in code
    assert 'target="hello"' in own
    assert ["is outside /work" in answer for answer in outside] == [True, True]
    attempt = user.folder.attempt()
    assert "ghidra_import_program" in attempt.prompt
    assert "import_program" in attempt.condition.decompiler_tools
