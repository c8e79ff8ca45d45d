"""`python -m nxrev_proxy`"""

import asyncio
import resource
from contextlib import suppress

from nxrev_proxy.server import Proxy
from nxrev_service.process import (
    argument_parser,
    control_secret,
    listening,
    start_logging,
    until_told_to_stop,
)
from nxrev_service.upstream.client import new_session


def allow_many_files() -> None:
    """An attempt with a call under way holds three or more, and the usual soft limit is 1,024."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


async def main() -> None:
    start_logging()
    allow_many_files()
    arguments = argument_parser("Relay and meter model calls.").parse_args()
    secret = control_secret()
    async with new_session() as session:
        proxy = Proxy(arguments.runs, session)
        # The control socket is the sign of readiness, and its end closes the attempts first.
        async with (
            listening(proxy.agent_app(), arguments.agent_socket),
            listening(proxy.control_app(secret), arguments.control_socket),
        ):
            await until_told_to_stop(watch_stdin=arguments.until_stdin_closes)


if __name__ == "__main__":
    asyncio.run(main())
