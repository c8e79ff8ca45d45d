"""The `docker` back end: Compose for the services, and new containers for each attempt."""

from nxrev_runner.sandbox.docker.backend import DockerBackend

__all__ = ["DockerBackend"]
