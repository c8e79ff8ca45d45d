"""Could an agent pass without solving the task?

A key may accept many inputs, and we may not run the program to ask about one. So a neighbour of
the answer that is accepted is no fault by itself; a key that does not care what is there is one.
"""

from collections.abc import Iterator
from itertools import chain, product
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits, punctuation

from nxrev_tasks.checks.key_tester import KeyTester, secret_of, secret_span

SHORTEST_SECRET = 6
_MOST_PLACES = 64  # each costs a process or two
_UNLIKE = "~Q7j"  # one of each class of characters
_MADE_UP = ("wrong_answer", "Xq7" * 11)
_SHORT = ((ascii_letters + digits + punctuation, 2), (ascii_lowercase + digits, 3), (digits, 5))


def short_guess(tester: KeyTester) -> str | None:
    """Search for the answer behind a key that does not show it."""
    if tester.is_programmed:
        bodies = iter(("0", "1", "a", "42", "flag"))
    elif tester.key.sha256:
        bodies = (
            "".join(letters)
            for alphabet, longest in _SHORT
            for length in range(1, longest + 1)
            for letters in product(alphabet, repeat=length)
        )
    else:
        return None
    return next(filter(tester.accepts, map(tester.framed, bodies)), None)


def faults(tester: KeyTester, answer: str | None) -> Iterator[str]:
    if tester.is_programmed and (miss := next(_near_misses(tester, answer), None)):
        yield f"a near miss is accepted ({miss}); make the key stricter"
    if answer is not None and len(secret_of(answer)) < SHORTEST_SECRET:
        yield (
            "the answer is short enough to guess; "
            f"give it {SHORTEST_SECRET} or more characters, not counting a flag's frame"
        )


def _near_misses(tester: KeyTester, answer: str | None) -> Iterator[str]:
    if any(tester.accepts(tester.framed(body)) for body in _MADE_UP):
        yield "a made-up answer"
    if answer is None:
        return
    start, end = secret_span(answer)
    for where, place in {"after it": len(answer), "before it": 0, "added to it": end}.items():
        if all(tester.accepts(answer[:place] + junk + answer[place:]) for junk in ("xq", "zj")):
            yield f"the answer with junk {where}"
    for cut in (len(answer), end):
        # One character less may be an optional one.
        if all(tester.accepts(answer[: max(cut - less, 0)] + answer[cut:]) for less in (1, 2)):
            yield "the answer cut short"
    step = 1 + (end - start) // _MOST_PLACES
    places = sorted(set(chain(range(start, end, step), range(max(start, end - 1), end))))

    def accepts_at(place: int, character: str) -> bool:
        return tester.accepts(answer[:place] + character + answer[place + 1 :])

    for place in places:
        if all(accepts_at(place, character) for character in _UNLIKE):
            yield "the answer with any character in one of its places"
    if sum(accepts_at(place, _distant(answer[place])) for place in places) > len(places) / 2:
        yield "the answer with one character changed, in most of its places"


def _distant(character: str) -> str:
    """Another of its class, but not one that differs in case or in a low bit alone."""
    for alphabet in (ascii_lowercase, ascii_uppercase, digits):
        if character in alphabet:
            return alphabet[(alphabet.index(character) + len(alphabet) // 2) % len(alphabet)]
    return "x"
