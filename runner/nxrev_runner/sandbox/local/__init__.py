"""The `local` back end: child processes and bubblewrap."""

from nxrev_runner.sandbox.local.backend import LocalBackend

__all__ = ["LocalBackend"]
