"""Give a function the options of `nxrev_core.options` as its keywords."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from nxrev_core.options import OPTIONS

Function = TypeVar("Function", bound=Callable[..., Any])


def takes_options(annotation: Callable[[str], Any]) -> Callable[[Function], Function]:
    """They arrive in its `**options`. Typer and `help` read them from the signature."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        added = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation(name)
            )
            for name in OPTIONS
        ]
        function.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        return function

    return decorate
