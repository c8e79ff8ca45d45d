"""The built-in tasks and their solvers. The only programs run here are our own."""

import shutil
import struct
import subprocess

from elftools.elf.elffile import ELFFile

from nxrev_core.records.attempt import Verdict
from nxrev_grader.checking import check
from nxrev_tasks.families.common.compiler import compile_c
from nxrev_tasks.families.demo.generator import DECOY
from nxrev_tasks.library import find_task, prepare

DEMO_SHA256 = "bf893fd2d5aa7988cca28b97324fdbf90d698dd21998cfe7b986dd7f1ea16545"


def test_the_demo_has_the_same_bytes_everywhere(monkeypatch):
    monkeypatch.setenv("CCC_OVERRIDE_OPTIONS", "+-O0")
    monkeypatch.setenv("ZIG_LIB_DIR", "/nonexistent")
    demo = prepare(find_task("demo"), print)
    assert demo.hashes == {"demo": DEMO_SHA256}
    assert (demo.task.id, demo.decompile) == ("demo", {"target": "demo", "name": "main"})


def test_an_altered_demo_is_built_again():
    prepare(find_task("demo"), print).files["demo"].write_bytes(b"altered")
    assert prepare(find_task("demo"), print).hashes == {"demo": DEMO_SHA256}


def test_program_grader_and_solver_agree(solve, tmp_path):
    prepared = prepare(find_task("demo"), print)
    flag = solve(prepared.solver, prepared.files)
    assert flag not in prepared.solver

    program = shutil.copy(prepared.files["demo"], tmp_path / "program")
    program.chmod(0o700)
    changed = [flag[:i] + chr(ord(flag[i]) ^ 1 << i % 5) + flag[i + 1 :] for i in range(len(flag))]
    for given in (flag, *changed, flag[:-1], flag + "}", "", DECOY):
        ran = subprocess.run([program, given], capture_output=True, text=True)
        accepted = check(prepared.answer, given).verdict is Verdict.ACCEPTED
        assert accepted == (ran.returncode == 0) == (ran.stdout == "Correct!\n") == (given == flag)
    assert ran.stdout == "Wrong. Look again.\n"

    image = program.read_bytes()
    assert not any(flag[i : i + 5].encode() in image for i in range(len(flag) - 4))
    with program.open("rb") as file:
        names = {section.name for section in ELFFile(file).iter_sections()}
    assert ".init_array" in names and ".symtab" not in names


def line_program(flag):
    """A DWARF 4 unit in the dialect of task 07, with constraints that pin `flag`."""

    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128, value >> 7])

    def extended(body):
        return b"\0" + number(len(body)) + body

    # Standard opcodes come first, with operands that a careless reader takes for extended ones.
    program = extended(b"\2" + bytes(8)) + b"\x05\x00\x09\x00\x00\x02\x80\x00\x01\x4b"
    program += b"".join(extended(b"\x51" + number(i) + b"X") for i in range(len(flag)))
    for i in range(1, len(flag)):
        a, b = flag[i], flag[i - 1]
        for how, result in enumerate((a + b, a - b, a * b, a ^ b)):
            if how in (2, (0, 1, 3)[i % 3]):
                program += extended(
                    b"\x52" + number(i) + number(i - 1) + bytes([how, result & 255])
                )
    header = bytes([1, 1, 1, 251, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1]) + b"\0\0"
    unit = struct.pack("<HI", 4, len(header)) + header + program + extended(b"\1")
    return struct.pack("<I", len(unit)) + unit


def test_the_solver_of_07_reads_a_line_program(solve, tmp_path):
    flag = "dice{" + "made-up_for_THIS_test." * 6 + "}"  # long enough for two-byte indices
    carrier = compile_c("int main(int argc, char **argv) { return 0; }")
    unit = line_program(flag.encode())
    # The carrier's `.comment` section becomes `.debug_line`, with its name and data at the end.
    (tmp_path / "main").write_bytes(carrier)
    with (tmp_path / "main").open("r+b") as file:
        elf = ELFFile(file)
        header = elf["e_shoff"] + elf.get_section_index(".comment") * elf["e_shentsize"]
        name, data = len(carrier) - elf.get_section_by_name(".shstrtab")["sh_offset"], len(carrier)
        file.seek(data)
        file.write(b".debug_line\0" + unit)
        file.seek(header)
        file.write(struct.pack("<IIQQQQ", name, 1, 0, 0, data + 12, len(unit)))
    task = find_task("07")
    assert solve(task.solver, {"main": tmp_path / "main"}) == flag
    assert task.answer.flag is None and check(task.answer, flag).verdict is Verdict.REJECTED
