import pytest

from nxrev_core.transcript.part_masking import part_masker

PART = "0badf00d" + "deadbeef" + "12345678" + "9abcdef0"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"part {PART.upper()}.", "part [PART]."),
        ("never submitted: " + "5a" * 24, "never submitted: [PART]"),
        ("['0xbadf00d', '0xdeadbeef']", "['0x[PART]', '0x[PART]']"),
        (f"[{0xDEADBEEF}, {0xDEADBEEF - 2**32}]", "[[PART], -[PART]]"),
        ("efbeadde78563412", "[PART]"),
        ("mov eax, 0x10001000 ; decade 123456", "mov eax, 0x10001000 ; decade 123456"),
    ],
)
def test_a_part_is_hidden_whole_and_word_by_word(text, masked):
    assert part_masker([f" 0x{PART}\n"])(text) == masked
