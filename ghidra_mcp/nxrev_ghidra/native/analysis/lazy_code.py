"""A program's instructions, each function decoded when it is first asked for."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, ValuesView

from nxrev_ghidra.native.image import LoadedImage
from nxrev_ghidra.records import Instruction


class LazyCode(Mapping[int, Instruction]):
    def __init__(
        self, image: LoadedImage, decoded: Mapping[int, Instruction], bounds: Mapping[int, int]
    ) -> None:
        self._image = image
        self._decoded = dict(decoded)
        self._waiting = dict(bounds)
        self._starts = sorted(bounds)

    def __getitem__(self, address: int) -> Instruction:
        if address not in self._decoded and (index := bisect_right(self._starts, address)):
            self._decode(self._starts[index - 1])
        return self._decoded[address]

    def __iter__(self) -> Iterator[int]:
        return iter(self._everything())

    def __len__(self) -> int:
        return len(self._everything())

    def values(self) -> ValuesView[Instruction]:
        return self._everything().values()

    def _everything(self) -> dict[int, Instruction]:
        for start in list(self._waiting):
            self._decode(start)
        return self._decoded

    def _decode(self, start: int) -> None:
        # Struck off only when done: another thread may repeat the work, but never sees half.
        if (stop := self._waiting.get(start)) is not None:
            found = self._image.processor.decode(self._image, start, stop)
            self._decoded.update({instruction.address: instruction for instruction in found})
            self._waiting.pop(start, None)
