import io
import tarfile

import pytest

from nxrev_tasks.handouts import archives
from nxrev_tasks.handouts.archives import ArchiveError, read_member, unpack


def tarred(files, compression="xz"):
    """A file whose content is None is a link."""
    with io.BytesIO() as buffer:
        with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as tar:
            for name, content in files:
                info = tarfile.TarInfo(name)
                if content is None:
                    info.type, info.linkname = tarfile.SYMTYPE, "../elsewhere"
                info.size = len(content or b"")
                tar.addfile(info, io.BytesIO(content or b""))
        return buffer.getvalue()


@pytest.mark.parametrize("compression", ["", "gz", "xz", "bz2"])
def test_regular_files_are_read_and_links_are_not(compression):
    archive = tarred([("./d/a", b"1"), ("link", None), ("b", b"2")], compression)
    assert unpack(archive) == ({"d/a": b"1", "b": b"2"}, ["link"])
    assert read_member(archive, "d/a") == b"1"
    with pytest.raises(ArchiveError, match="has no file link"):
        read_member(archive, "link")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([("../a", b"")], "unsafe name"),
        ([("/a", b"")], "unsafe name"),
        ([("d/AGENTS.md", b"")], "unsafe name"),
        ([("a", b""), ("./a", b"")], "a twice"),
        ([("a", b""), ("a/b", b"")], "a twice"),
        ([("link", None)], "no files"),
        ([(str(n), b"") for n in range(257)], "over 256 files"),
        ([(str(n), None) for n in range(301)], "over 300 entries"),
        ([("a", bytes(1 << 20))], "unpacks to over 1 MiB"),
    ],
)
def test_what_is_refused(files, expected, monkeypatch):
    monkeypatch.setattr(archives, "MAX_HANDOUT_BYTES", 1 << 20)
    monkeypatch.setattr(archives, "MAX_ENTRIES", 300)
    with pytest.raises(ArchiveError, match=expected):
        unpack(tarred(files, "gz"))


@pytest.mark.parametrize("content", [b"", b"text", b"PK\3\4", tarred([("a", b"1")])[:40]])
def test_damage_is_explained(content):
    with pytest.raises(ArchiveError, match="no zip or tar archive"):
        unpack(content)
