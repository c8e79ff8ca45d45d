"""What the user chose for an attempt. Its condition adds what was found when it started."""

from nxrev_core.records.attempt import Frozen, ModelSettings
from nxrev_core.records.limits import Limits


class Setup(Frozen):
    """A model with all its options. A sweep has one for each model and variant."""

    model: ModelSettings
    variant: str | None = None
    limits: Limits = Limits()
    agent: str | None = None  # None, here and below, is the default
    decompiler: str | None = None
    prompt: str | None = None  # the template's text
    closed_book: bool = False
    ungraded: bool = False  # the model hears no verdict, and has no retry

    @property
    def name(self) -> str:
        return self.model.name + (f" [{self.variant}]" if self.variant else "")
