"""The solvers and checkers of 03, 09, 11, 16 and 17.

Real handouts are never in the repository, so each solver gets a stand-in of the same form, made
here with other constants and another answer.
"""

import ctypes
import hashlib
import random
import re
import struct
import subprocess
import sys
from types import SimpleNamespace

import pytest

from nxrev_core.records.attempt import Verdict
from nxrev_grader.checking import check
from nxrev_tasks.library import find_task

WORD = 1 << 64
LIBC = ctypes.CDLL("libc.so.6")


@pytest.fixture
def answer_of(solve, tmp_path):
    def run(task_id, name, content):
        task = find_task(task_id)
        assert name in {file.name for file in task.files}
        (tmp_path / name).write_bytes(content)
        return solve(task.solver, {name: tmp_path / name})

    return run


def accepts(task_id, answer):
    verdict = check(find_task(task_id).answer, answer).verdict
    assert verdict is not Verdict.ERROR
    return verdict is Verdict.ACCEPTED


def checker_of(task_id):
    names = {}
    exec(find_task(task_id).answer.checker, names)
    return names


def elf(**sections):
    """An x86-64 file with these sections and nothing else."""
    names = b"".join(f"\0.{name}".encode() for name in (*sections, "shstrtab")) + b"\0"
    body, headers = b"", bytes(64)
    for name, data in {**sections, "shstrtab": names}.items():
        at, kind = names.index(f".{name}\0".encode()), 3 if data is names else 1
        headers += struct.pack("<IIQQQQ24x", at, kind, 0, 0, 64 + len(body), len(data))
        body += data + bytes(-len(data) % 8)
    count = len(headers) // 64
    fields = (3, 62, 1, 0, 0, 64 + len(body), 0, 64, 56, 0, 64, count, count - 1)
    return struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", *fields) + body + headers


def rotated(value, left, bits=64):
    return (value << left % bits | value >> -left % bits) % (1 << bits)


@pytest.mark.parametrize("task_id", ["03", "09", "11", "17"])
def test_the_prompt_reaches_no_checkpoint(task_id):
    task = find_task(task_id)
    prompt = f"{task.title} {task.description} {task.flag_format}"
    assert len(task.checkpoints) >= 3
    patterns = filter(None, (each.pattern for each in task.checkpoints))
    assert not any(re.search(each, prompt, re.IGNORECASE) for each in patterns)


# 03


@pytest.fixture(scope="module")
def stages():
    return SimpleNamespace(**checker_of("03"))


def libc_rand(seed, count):
    LIBC.srand(ctypes.c_uint(seed))
    return [LIBC.rand() for _ in range(count)]


def masm(high, low, mask, total, factor, digest, first_mask, second_mask, goal):
    """Only the instructions that hold constants."""
    code = "20 {} 20 {} 30 {} 6200000000 6000000000 30 {} 80  a1da 5140 {} 4024  6000100000 80 {} "
    code += "63  c5 {} 1004000000 a0  4012 11 30 {} 62  6300000000 30 {} 80"
    values = (high, low, mask, total, factor, digest, first_mask, second_mask, goal)
    return bytes.fromhex(code.format(*(struct.pack("<I", value).hex() for value in values)))


def test_rand_is_the_c_librarys(stages):
    edges = [0, 1, 127773, 2**31 - 2, 2**31 - 1, 2**31, 2**31 + 1, 2**32 - 127773, 2**32 - 1]
    for seed in (*edges, *random.Random(3).sample(range(2**32), 500)):
        assert stages.glibc_rand(seed, 20) == libc_rand(seed, 20), seed


@pytest.mark.parametrize(
    "typed",
    [
        *(
            "0",
            "007",
            "+12",
            "-12",
            " \t\n\v5",
            "12abc",
            "0x10",
            "",
            "-",
            "+-1",
            "- 1",
            "x1",
            "\x1c1",
        ),
        *(f"{sign}{2**bits + step}" for sign in "+-" for bits in (32, 64) for step in (-2, 0, 5)),
    ],
)
def test_numbers_are_read_as_scanf_reads_them(stages, typed):
    stdin, value, used = typed.encode() + b"\nrest", ctypes.c_uint(), ctypes.c_int()
    if LIBC.sscanf(stdin, b"%u%n", ctypes.byref(value), ctypes.byref(used)) == 1:
        assert stages.read_number(stdin) == (value.value, stdin[used.value + 1 :])
    else:
        assert stages.read_number(stdin)[0] is None


@pytest.mark.parametrize(
    ("stdin", "kept", "rest"),
    [
        (b"abc\n7\n", b"abc", b"7\n"),
        (b"a\0c\n7\n", b"a\0c\n", b"7\n"),
        (b"a" * 31 + b"\n7\n", b"a" * 31, b"7\n"),
        (b"a" * 32 + b"\n7\n", b"a" * 32, b"\n7\n"),
        (b"a" * 33 + b"\n7\n", b"a" * 32, b"a\n7\n"),
    ],
)
def test_the_line_is_read_as_the_machine_reads_it(stages, stdin, kept, rest):
    assert stages.read_buffer(stdin) == (kept.ljust(32, b"\0"), rest)


@pytest.mark.parametrize(("draw", "passes"), [(0, True), (9, True), (10, False)])
def test_the_prediction_has_ten_tries(draw, passes):
    names, wanted = checker_of("03"), 0xC0FFEE ^ 0x133700 ^ 0xF2F2F2
    values = [0] * 2 * draw + [0x7FFF0000 | wanted & 0xFFFF, 0x7FFFAB00 | wanted >> 16] + [0] * 20
    names["glibc_rand"] = lambda seed, count: values[:count]
    assert names["passes_prediction"](1) is passes


def test_the_solver_of_03_takes_its_constants_from_the_file(answer_of):
    low, high = libc_rand(5000, 20)[-2:]
    goal = (low & 0xFFFF | high << 16) & 0xFFFFFF ^ 0x111111
    image = masm(1, 2, 4, 3, 0x9E3779B9, 0x4321, 0x101010, 0x010101, goal)
    number, line, seed = answer_of("03", "crackme.masm", image).split()
    assert int(number) == 2**32 + 3 - 0x10006
    assert int.from_bytes(bytes.fromhex(line), "little") * 0x9E3779B9 >> 32 == 0x4321
    assert seed == "5000"


def test_the_checker_of_03_wants_all_three_stages(answer_of, stages):
    sums = (0x1337, 1337, 0x8675309, 0xAAAAAAAA)
    image = masm(*sums, 0xCAFEBABE, 0x7331, 0x133700, 0xF2F2F2F2, 0xC0FFEE)
    answer = answer_of("03", "crackme.masm", image)
    assert accepts("03", answer) and not accepts("03", "12 6869 34")

    number, line, seed = answer.split()
    word, signed = line[:4], int(number) - 2**32
    right = [
        f"{signed} {line.upper()} +0{seed}",
        f"{number} {word} {seed}",
        f"{number} {word}0a {seed}",  # the spare newline is skipped before the seed
        f"{number} {word}0000{'61626364' * 2}{'00' * 20} {seed}",  # equal words cancel
        f"{number} {line}{seed.encode().hex()} 1",  # what overflows is read as the seed
    ]
    wrong = [
        f"{int(number) + 1} {line} {seed}",
        f"{number} {line} {int(seed) + 1}",
        f"{number} {line[:-2]}01 {seed}",
        f"{number} {word}0000 {seed}",  # after a NUL, the newline is hashed
        f"{number} {line}00 {seed}",
        f"{number} {line}0 {seed}",
        f"{number} {line}",
        f"{answer} 1",
        f"{number} {line} {'9' * 4000}",
        f"{number} {line} \N{ARABIC-INDIC DIGIT ONE}",
    ]
    assert [each for each in (*right, *wrong) if stages.check(each)] == right


# 09


def onion(flag, board, clues):
    """Four layers, or None if the third would not get a factor that is twice an odd number."""
    first, second, third, last = struct.unpack("<4Q", flag.encode())
    factor, one, other, left = 0x123456789ABCDEF1, 41, 0x12345678, 9

    def code(wide, *factors):
        """movabs, an imul for each factor, and rol."""
        imuls = b"".join(b"\x48\x69\xdb" + struct.pack("<I", each) for each in factors)
        return b"\x48\xb8" + struct.pack("<Q", wide) + imuls + b"\x48\xc1\xc3" + bytes([left])

    def following(key):
        for _ in range(32):
            key = rotated((key * one ^ key * other) % WORD, left)
        return key

    handed = following(first) ^ second
    distance = (handed - third) % WORD
    times = distance % 2 and ((board ^ last) - handed) * pow(distance, -1, WORD) % WORD
    if times % 4 != 2:
        return None
    addend = (handed - third * times) % WORD
    image = elf(data=bytes(64) + bytes(clues.get(cell, 0) for cell in range(64)))
    image = elf(data=struct.pack("<8x2Q8x", addend, times) + bytes(byte ^ 42 for byte in image))

    hidden, inverse = bytearray(image), pow(second, -1, WORD)
    for at in reversed(range(len(hidden) - 8)):
        [word] = struct.unpack_from("<Q", hidden, at)
        struct.pack_into("<Q", hidden, at, word * inverse % WORD)
    mixed = second
    for digit in str(following(first)):
        mixed = rotated(mixed, left) if int(digit) % 2 else mixed * 4321 % WORD
    image = elf(text=code(mixed, 4321), data=bytes(32) + hidden)

    key, data = first, bytes(32)
    for (word,) in struct.iter_unpack("<Q", image):
        data += struct.pack("<Q", (word ^ key) * pow(factor, -1, WORD) % WORD)
        key = following(key)
    return elf(text=code(factor, one, other), data=data)


def test_the_solver_of_09_peels_four_layers(answer_of):
    rows = "...1.1.. .1.....1 ..1..1.. 1..3o.1. .1..o..1 ...1.1.. .1.....1 1..1.1.."
    grid = rows.replace(" ", "")  # a digit is a clue, and `o` the rest of its island
    clues = {cell: int(mark) for cell, mark in enumerate(grid) if mark.isdigit()}
    board = sum(1 << cell for cell, mark in enumerate(grid) if mark != ".")
    flags = (f"dice{{a_made_up_f{a}ag_for_{b}_test!}}" for a in "lm" for b in "abcd")
    flag, image = next((each, made) for each in flags if (made := onion(each, board, clues)))
    assert answer_of("09", "ono", image) == flag
    assert not accepts("09", flag)


# 11


def test_the_solver_of_11_undoes_any_rounds(answer_of):
    flag = "kalmar{made-up_for_THIS_test_1}"
    value = int.from_bytes(flag.encode())
    for key in (3, 77, 200, 41, 158):
        value = rotated(value, -key, 248) ^ int.from_bytes(bytes([key]) * 31)
    image = elf(rodata=b"kalmarctf{a decoy}".ljust(64, b"\0") + value.to_bytes(31) + b"\0")
    assert answer_of("11", "hello", image) == flag
    assert not accepts("11", flag)
    with pytest.raises(subprocess.CalledProcessError):
        answer_of("11", "hello", elf(rodata=bytes(96)))


# 17


def test_the_solver_of_17_spells_the_inverse(answer_of):
    body = "".join(random.Random(17).choices("aAhH", k=36))
    # Three blocks on the diagonal. The first needs a swap of rows, and is not symmetric.
    block, inverse = [[0, 1], [-1, 2]], [[2, -1], [1, 0]]

    def entries(part):
        return [part[y % 2][x % 2] * (y // 2 == x // 2) for y in range(6) for x in range(6)]

    def load(value):
        return "v" + "t" * value + "u" * -value

    code = "vttttdvttttci}yy" + "dvcvttey" + "dtcvttfy"  # a jump and two branches, over exits
    code += "".join(f"d{load(entry)}d" for entry in entries(block)) + "w" * 7
    for letter, entry in zip(body, entries(inverse), strict=True):
        code += f"dwd{load(ord(letter) - entry)}chd"
    flag = answer_of("17", "program2.txt", f"{code}wy\n".encode())
    assert flag == f"corctf{{{body}}}"
    assert not accepts("17", flag)


def test_the_checker_of_17_accepts_what_it_has_a_hash_of():
    names, flag = checker_of("17"), "corctf{made_up}"
    assert len(names["HASHES"]) == 9 and not names["check"](flag)
    names["HASHES"].add(hashlib.sha256((names["SALT"] + flag).encode()).hexdigest())
    assert names["check"](flag) and not names["check"](flag.upper())
    assert not accepts("17", "\ud800")


# 16


@pytest.mark.slow
def test_16_solves_a_circuit_of_another_shape(answer_of, tmp_path):
    flag = b"SEKAI{%s}" % b"a_made_up_flag_".ljust(57, b"x")
    wanted = [255 * (byte >> bit & 1) for byte in flag for bit in range(8)]
    tables, code = [], ["vpxor xmm9, xmm9, xmm9"]

    def load(register, values):
        tables.append(f"t{len(tables)}: .byte {', '.join(map(str, values))}")
        code.append(f"vmovdqa64 {register}, [rip + t{len(tables) - 1}]")

    for n in range(8):  # each wire must equal its constant, and zmm0 collects the verdicts
        load("zmm8", wanted[64 * n : 64 * n + 64])
        code += [f"vpternlogd zmm{n}, zmm8, zmm9, 0xc3", f"vpternlogd zmm0, zmm{n}, zmm9, 0xc0"]
    for step in (32, 16, 8, 4, 2, 1):
        load("zmm8", [64 + (lane + step) % 64 for lane in range(64)])
        code += ["vmovdqa32 [rsp + 64], zmm0", "vpermb zmm1, zmm8, zmm0", "vmovdqa32 zmm2, zmm9"]
        code += ["vpermt2b zmm2, zmm8, [rsp + 64]", "vpermi2b zmm8, zmm9, zmm0"]
        code += ["vpternlogd zmm8, zmm1, zmm2, 0x80", "vpternlogd zmm0, zmm8, zmm9, 0xc0"]
    head = [".intel_syntax noprefix", ".section .rodata", *tables, ".text", "_Z7programv:"]
    (tmp_path / "circuit.s").write_text("\n".join([*head, *code, "ret\n"]))
    zig = [
        sys.executable,
        "-m",
        "ziglang",
        "cc",
        "-target",
        "x86_64-linux-gnu",
        "-mcpu=icelake_client",
    ]
    subprocess.run(
        [*zig, "-shared", "-nostdlib", "-Wl,--no-gc-sections", "circuit.s", "-o", "c"],
        cwd=tmp_path,
        check=True,
    )
    assert answer_of("16", "what-in-ternation", (tmp_path / "c").read_bytes()) == flag.decode()
