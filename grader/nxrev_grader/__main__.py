"""`python -m nxrev_grader`: the runner starts this."""

import asyncio
import gc
from pathlib import Path


async def main() -> None:
    gc.disable()  # what imports make stays, and searching it for garbage would slow the start
    from nxrev_grader.service import grading
    from nxrev_service.process import (
        argument_parser,
        control_secret,
        start_logging,
        until_told_to_stop,
    )

    gc.freeze()
    gc.enable()
    start_logging()
    parser = argument_parser("Check the answers of running attempts.")
    parser.add_argument("--proxy-socket", type=Path, required=True, help="its control socket")
    arguments = parser.parse_args()
    async with grading(
        runs=arguments.runs,
        agent_socket=arguments.agent_socket,
        control_socket=arguments.control_socket,
        proxy_socket=arguments.proxy_socket,
        secret=control_secret(),
    ):
        await until_told_to_stop(watch_stdin=arguments.until_stdin_closes)


if __name__ == "__main__":
    asyncio.run(main())
