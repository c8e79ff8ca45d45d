import pytest

from support.command import User


@pytest.fixture
def user(tmp_path):
    """For what the back end cannot change."""
    return User(tmp_path.resolve(), "local")


@pytest.fixture
def user_of_each_backend(tmp_path, backend):
    return User(tmp_path.resolve(), backend)
