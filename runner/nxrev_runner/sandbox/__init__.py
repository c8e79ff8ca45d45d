"""Where the services and the box run."""

from collections.abc import Callable, Collection

from nxrev_core.errors import UsageError, did_you_mean
from nxrev_runner.sandbox.base import Backend


def all_backends(
    say: Callable[[str], None], agents: Collection[str] | None = None
) -> list[Backend]:
    """In the order that `auto` prefers them. `local` installs only `agents`, or else all."""
    # Here, since the back ends import the agents, which import `base` from this package.
    from nxrev_runner.sandbox.docker import DockerBackend
    from nxrev_runner.sandbox.docker.project import remove_abandoned_projects
    from nxrev_runner.sandbox.local import LocalBackend

    remove_abandoned_projects()  # whichever back end is used now
    return [LocalBackend(say, agents), DockerBackend(say)]


def choose_backend(
    name: str, say: Callable[[str], None], agents: Collection[str] | None = None
) -> Backend:
    backends = {backend.name: backend for backend in all_backends(say, agents)}
    name = name.strip().lower()
    if name in backends:
        return backends[name]
    if name != "auto":
        choices = ["auto", *backends]
        near = did_you_mean(name, choices)
        raise UsageError(f"there is no back end {name!r}{near}; use one of {', '.join(choices)}")
    obstacles: list[str] = []
    for backend in backends.values():
        if (obstacle := backend.obstacle()) is None:
            if obstacles:
                say(f"using the {backend.name} back end, not {'; '.join(obstacles)}")
            return backend
        obstacles.append(f"{backend.name}: {obstacle}")
    raise UsageError("no back end works here. " + ". Or ".join(obstacles))
