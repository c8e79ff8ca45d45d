"""Tables as plain lines. They are never wrapped or cut, since they are mostly read in a log."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len


def aligned(table: Sequence[Sequence[str]], *, left: int) -> Iterator[str]:
    """The first `left` columns are flush left, and the others flush right."""
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        gaps = (" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        pairs = enumerate(zip(row, gaps, strict=True))
        cells = (text + gap if index < left else gap + text for index, (text, gap) in pairs)
        yield "  ".join(cells).rstrip()
