"""A published tower stays the same task for good. A change needs a new generator version."""

import hashlib

import pytest

from nxrev_tasks.families.tower import generator

# (version, seed, floors): the hashes of the file, the text and the key.
PINNED = {
    (2, 42, 32): (
        "991fa14d2102709816d8f7f3",
        "c55ebc4b2589f5c84ab1c77f",
        "8e54add119f8192d97667225",
    ),
    (2, 1, 14): (
        "26a953441583908f810274d1",
        "291a2570af9769a991996669",
        "ff8c47648f57a3ec4480fe6d",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("version", "seed", "floors"), PINNED)
def test_a_seed_gives_the_released_tower(version, seed, floors):
    generated = generator.generate(seed, floors)
    task = generated.task
    contents = (
        generated.build()["tower"],
        task.description.encode(),
        "".join(task.answer.parts).encode(),
    )
    assert task.origin.version == version
    assert PINNED[version, seed, floors] == tuple(
        hashlib.sha256(each).hexdigest()[:24] for each in contents
    )
