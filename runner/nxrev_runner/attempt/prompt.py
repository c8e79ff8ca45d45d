"""The one message that the agent starts from."""

from collections.abc import Iterable
from importlib.resources import files as package_files

from jinja2 import StrictUndefined, Template

from nxrev_core.records.limits import Limits
from nxrev_core.taskspec.task import Task
from nxrev_runner.agents.tools import SUBMIT
from nxrev_runner.sandbox.base import WORK
from nxrev_runner.sandbox.inside.layout import COMMAND_SECONDS

OUR_TEMPLATE = package_files("nxrev_runner.attempt").joinpath("prompt.md.j2").read_text("utf-8")


def render_prompt(task: Task, files: Iterable[str], limits: Limits) -> str:
    template: Template = Template(OUR_TEMPLATE, undefined=StrictUndefined, trim_blocks=True)
    return template.render(
        task=task,
        files=sorted(files),
        limits=limits,
        work=WORK,
        submit=SUBMIT,
        command_seconds=COMMAND_SECONDS,
    )
