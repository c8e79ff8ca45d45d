"""Logs that are read together. A foreign log that lacks its flag may have it in another's."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nxrev_audit import flags, formats
from nxrev_audit.formats.attempt import AnswerKeys
from nxrev_audit.trace import Trace, is_own
from nxrev_core.errors import UsageError


class Collection:
    def __init__(self, logs: Sequence[Path], keys: AnswerKeys) -> None:
        self.paths, self._keys = logs, keys
        self._unread = set(filter(os.path.isfile, logs))  # our own attempts are folders
        self._flags: defaultdict[str, set[str]] = defaultdict(set)  # by task

    def load(self, path: Path) -> Trace:
        trace = self._read(path)
        if is_own(trace) or flags.true_flag(trace):
            return trace
        while self._unread:
            with suppress(UsageError):  # it is named when its own turn comes
                self._read(self._unread.pop())
        return replace(trace, task_flags=frozenset(self._flags[trace.task]))

    def _read(self, path: Path) -> Trace:
        self._unread.discard(path)
        trace = formats.load(path, self._keys)
        if not is_own(trace) and (flag := flags.true_flag(trace)):
            self._flags[trace.task].add(flag)
        return trace
