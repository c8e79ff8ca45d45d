"""A sweep's remaining budget, and what to charge a call that reports no usage."""

from dataclasses import dataclass

from nxrev_core.records.attempt import CallEnd, Reply, Tokens
from nxrev_proxy.chat.request import ChatRequest

NO_COST_MESSAGE = (
    "a cost cap cannot work, since the server reports no cost and lists no prices; "
    "leave out --max-cost and --max-total-cost"
)
_BYTES_PER_TOKEN = 3  # between prose and disassembly
# The provider was at work on these, even if it had shown nothing yet.
_BILLED_WITHOUT_OUTPUT = (CallEnd.COMPLETED, CallEnd.STALLED, CallEnd.HUNG_UP, CallEnd.CANCELLED)


@dataclass
class CapBalance:
    left: float | None = None  # US dollars; None is no cap

    @property
    def empty(self) -> bool:
        return self.left is not None and self.left <= 0

    def pay(self, dollars: float) -> None:
        if self.left is not None:
            self.left = round(self.left - dollars, 12)


def guess_tokens(request: ChatRequest, reply: Reply, end: CallEnd) -> Tokens | None:
    """From sizes. None for a call that was turned away, which costs nothing."""
    written = [reply.content, reply.reasoning, *(call.arguments for call in reply.tool_calls)]
    size = sum(len(text.encode(errors="replace")) for text in written)
    if not size and end not in _BILLED_WITHOUT_OUTPUT:
        return None
    return Tokens(input=request.size // _BYTES_PER_TOKEN, output=size // _BYTES_PER_TOKEN)
