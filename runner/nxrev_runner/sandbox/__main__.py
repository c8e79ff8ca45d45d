"""`make setup`: get what a back end needs ahead of the first run."""

import sys
from functools import partial

from nxrev_core.errors import UsageError
from nxrev_runner.sandbox import choose_backend

say = partial(print, file=sys.stderr)
try:
    choose_backend(sys.argv[1], say).prepare()
except UsageError as error:
    say(f"nxrev: {error}")
    sys.exit(2)
