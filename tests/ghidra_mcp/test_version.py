import pytest

from nxrev_ghidra.version import source_digest

SOURCES = {
    "native/steps.py": 'def f(a):\n    """Old."""\n    if a:\n        a = 1\n    return a  # old\n',
    "native/table.txt": "# old\nint f()\n",
    "tools/queries.py": 'class Ask(Query):\n    """Old."""\n',
    "full/engine.py": "old = 1\n",
}


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("native/steps.py", "# old", "# new", False),
        ("native/steps.py", "Old.", "New.", False),
        ("native/steps.py", "    if", '\n    # It\'s "new".\n    if', False),
        ("native/steps.py", '    """Old."""\n', "", False),
        ("native/steps.py", "1", '"#1"', True),
        ("native/steps.py", "1", "2", True),
        ("native/steps.py", "    return", "        return", True),
        ("native/table.txt", "# old", "# new", False),
        ("native/table.txt", "int", "long", True),
        ("tools/queries.py", "Old.", "New.", True),
        ("full/engine.py", "1", "2", False),
    ],
)
def test_the_version_changes_with_what_can_change_an_answer(tmp_path, file, old, new, counts):
    for name, text in SOURCES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    before = source_digest("native", tmp_path)
    (tmp_path / file).write_text(SOURCES[file].replace(old, new))
    assert (source_digest("native", tmp_path) != before) == counts
