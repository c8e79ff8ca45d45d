"""A published tower stays the same task for good. A change needs a new generator version."""

import hashlib

import pytest

from nxrev_tasks.families.tower import generator

# (version, seed, floors): the hashes of the file, the text and the key.
PINNED = {
    (1, 42, 32): (
        "103a32507d655e92292df2f7",
        "c55ebc4b2589f5c84ab1c77f",
        "bab922224a2bb58483bd52fb",
    ),
    (1, 1, 14): (
        "4763f34b44d0b4bc30ffb1f2",
        "291a2570af9769a991996669",
        "d28a2069a754e7b699d0c70a",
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
