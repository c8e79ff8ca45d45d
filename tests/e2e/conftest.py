import pytest

from support.command import User
from support.in_process import InProcessUser


@pytest.fixture
def agent():
    """A test that must hold for OpenCode too gives this name other values."""
    return "loop"


@pytest.fixture
def user_class(request):
    return InProcessUser if request.node.get_closest_marker("in_process") else User


@pytest.fixture
def user(user_class, tmp_path, agent):
    """For what the back end cannot change."""
    return user_class(tmp_path.resolve(), "local", agent)


@pytest.fixture
def user_of_each_backend(user_class, tmp_path, backend, agent):
    return user_class(tmp_path.resolve(), backend, agent)
