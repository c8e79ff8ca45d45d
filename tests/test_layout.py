"""The rules of docs/architecture.md that a machine can check. import-linter checks the layers."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = sorted(path.parent for path in ROOT.glob("*/nxrev*/__init__.py"))
SOURCE = {path: path.read_text() for package in PACKAGES for path in package.rglob("*.py")}


def test_no_folder_has_over_16_modules():
    files = [*SOURCE, *(ROOT / "tests").rglob("*.py"), *(ROOT / "bench").rglob("*.py")]
    sizes = Counter(path.parent for path in files if path.name != "__init__.py")
    assert len(PACKAGES) == 10
    assert {folder: size for folder, size in sizes.items() if size > 16} == {}


def test_no_class_name_is_used_twice():
    names = Counter(re.findall(r"(?m)^ *class (\w+)[(:]", "".join(SOURCE.values())))
    assert [name for name, count in names.items() if count > 1] == []


def test_at_most_8_files_outside_its_package_name_opencode():
    texts = SOURCE | {path: path.read_text() for path in ROOT.glob("*/Dockerfile")}
    naming = [path for path, text in texts.items() if "opencode" in text.lower()]
    outside = [path for path in naming if path.parent.name != "opencode"]
    assert len(outside) <= 8, outside


def test_every_path_in_the_architecture_exists():
    page = (ROOT / "docs/architecture.md").read_text().partition("## To add")[2]
    places = {package.parent.name: package for package in PACKAGES}
    paths = []
    for entry in re.split(r"\n(?=- |\n)", page):
        names = re.findall(r"`([\w./]+(?:/[\w.]*|\.(?:py|js|css|j2|toml|yaml|txt)))`", entry)
        if entry.startswith("- "):  # a folder, and then its files
            paths += [ROOT / names[0] / name for name in [".", *names[1:]]]
            continue
        for name in names:  # from the root, with or without the package's folder
            part, _, rest = name.partition("/")
            short = places.get(part, ROOT / part) / rest
            paths.append(short if short.exists() else ROOT / name)
    assert len(paths) > 200
    assert [path for path in paths if not path.exists()] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=os.path.basename
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [
                re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings
            ], name
