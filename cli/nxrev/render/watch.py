"""`nxrev watch`: the running attempts, as their runners report them."""

import time
from datetime import UTC, datetime
from pathlib import Path

from rich.live import Live
from rich.table import Table
from rich.text import Text

from nxrev.render.terminal import PlainConsole, model_label, tokens_so_far
from nxrev_core.records.control import ProxyStatus
from nxrev_core.text import one_line
from nxrev_runner.attempt.live_status import LiveStatus
from nxrev_runner.attempt.lookup import RunningAttempts

REFRESH_SECONDS = 1
# A runner that lives but has not written for this long is suspended, or out of disk.
SILENT_SECONDS = 5
_NAMES = ("model", "task", "tool")  # these give way in a narrow terminal


def cells(status: LiveStatus, now: datetime) -> dict[str, str]:
    proxy, age = status.proxy, max(0, (now - status.written_at).total_seconds())
    minutes, seconds = divmod(max(0, int((now - status.started_at).total_seconds())), 60)
    failed = f" +{proxy.failed} failed" if proxy.failed else ""
    return {
        "model": model_label(status.model, status.scripted),
        "task": one_line(status.task, 60),
        **({"floor": f"{status.floors.opened}/{status.floors.of}"} if status.floors else {}),
        "time": f"{minutes}:{seconds:02}",
        "calls": f"{proxy.counted}/{proxy.budget}{failed}",
        "tokens": _short(proxy.tokens.total) if tokens_so_far(proxy) else "-",
        "cost": _cost(proxy),
        "last byte": "-" if proxy.at is None else f"{proxy.idle_seconds + age:.0f} s",
        "in": "silent" if age >= SILENT_SECONDS else _phase(proxy),
        "tool": one_line(proxy.tools[-1], 40) if proxy.tools else "-",
    }


def _short(count: int) -> str:
    if count >= 1_000_000:
        return f"{count / 1e6:.2f}M"
    return f"{count / 1e3:.0f}k" if count >= 10_000 else str(count)


def _cost(proxy: ProxyStatus) -> str:
    if proxy.charged_usd > (proxy.cost_usd or 0) + 1e-9:
        return f"~${proxy.charged_usd:.3f}"
    return "-" if proxy.cost_usd is None else f"${proxy.cost_usd:.3f}"


def _phase(proxy: ProxyStatus) -> str:
    if proxy.at is None:
        return "set-up"
    if proxy.in_flight:
        return "model"
    return "retry" if proxy.retrying else "tools"


def table(running: list[LiveStatus], now: datetime, width: int) -> Table:
    rows = [cells(status, now) for status in running]
    names = max(rows, key=len)  # only a tower has a floor
    rows = [{name: row.get(name, "-") for name in names} for row in rows]
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in names}
    while sum(widths.values()) + len(widths) > width:
        widest = max(_NAMES, key=widths.__getitem__)
        if widths[widest] == 1:
            break
        widths[widest] -= 1
    drawn = Table(
        box=None, padding=(0, 1, 0, 0), title=f"{len(rows)} running", title_justify="left"
    )
    for name, size in widths.items():
        drawn.add_column(name, width=size, no_wrap=True)
    for row in rows:
        drawn.add_row(*map(Text, row.values()))
    return drawn


def plain_line(status: LiveStatus, now: datetime) -> str:
    return " | ".join([one_line(status.id), *(f"{k} {v}" for k, v in cells(status, now).items())])


def draw(attempts: RunningAttempts, root: Path) -> None:
    console = PlainConsole()
    nothing = Text(one_line(f"no attempt is running in {root}"))
    if not console.is_interactive:
        lines = [plain_line(status, datetime.now(UTC)) for status in attempts.now()]
        console.print("\n".join(lines) or nothing)
        return
    with Live(console=console, auto_refresh=False, screen=True) as live:
        while True:
            running, now = attempts.now(), datetime.now(UTC)
            live.update(table(running, now, console.width) if running else nothing, refresh=True)
            time.sleep(REFRESH_SECONDS)
