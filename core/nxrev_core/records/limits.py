"""The limits of one attempt. The defaults are the Maru bench v1.8 protocol."""

from pydantic import BaseModel, ConfigDict, Field

MAX_WRONG_PARTS = 100  # on a tower; honest play has a handful


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    max_calls: int = Field(default=30, ge=1)
    retry_calls: int = Field(default=15, ge=0)
    max_submissions: int = Field(default=2, ge=1)
    timeout: float = Field(default=2000, gt=0)
    stall_timeout: float = Field(default=600, gt=0)
    grace: float = Field(default=15, ge=0)
    max_output_tokens: int = Field(default=262144, ge=1)
    max_failed_calls: int = Field(default=20, ge=1)
    max_cost: float | None = Field(default=None, gt=0)

    def call_budget(self, rejected: int) -> int:
        """The successful calls allowed in all, after this many rejected submissions."""
        return self.max_calls + (self.retry_calls if rejected else 0)
