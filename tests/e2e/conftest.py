import pytest

from support.command import User


@pytest.fixture
def agent():
    """A test that must hold for OpenCode too gives this name other values."""
    return "loop"


@pytest.fixture
def user(tmp_path, agent):
    """For what the back end cannot change."""
    return User(tmp_path.resolve(), "local", agent)


@pytest.fixture
def user_of_each_backend(tmp_path, backend, agent):
    return User(tmp_path.resolve(), backend, agent)
