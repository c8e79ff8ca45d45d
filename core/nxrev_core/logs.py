"""`--verbose` and NXREV_LOG. No message may hold an API key or an answer."""

import logging
import os

LOG_VARIABLE = "NXREV_LOG"


def start_logging(line_format: str) -> None:
    """Our own messages, to standard error. The variable is a level's name; other text means all.

    The libraries' loggers stay at warnings, since they would print addresses with their passwords.
    """
    wanted = os.environ.get(LOG_VARIABLE, "").strip().upper()
    level = "WARNING" if wanted in ("", "0", "FALSE", "NO", "OFF") else wanted
    logging.basicConfig(format=line_format, datefmt="%H:%M:%S")
    for part in ("audit", "core", "grader", "proxy", "report", "runner", "service", "tasks"):
        logging.getLogger(f"nxrev_{part}").setLevel(
            logging.getLevelNamesMapping().get(level, "DEBUG")
        )
