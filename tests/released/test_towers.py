"""A published tower stays the same task for good. A change needs a new generator version."""

import hashlib

import pytest

from nxrev_tasks.families.tower import generator

# (version, seed, floors): the hashes of the file, the text and the key.
PINNED = {
    (2, 42, 32): (
        "7f0dbdaf16b27e19fa91577b",
        "c55ebc4b2589f5c84ab1c77f",
        "2806020363904fc1aae9ce32",
    ),
    (2, 1, 14): (
        "98be9d5f088d02d1d212977c",
        "291a2570af9769a991996669",
        "510d849c5241f82ff69fea14",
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
