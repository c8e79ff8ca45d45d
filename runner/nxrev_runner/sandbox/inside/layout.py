"""The box's paths and limits, the same on every back end."""

from typing import NamedTuple

MIB = 1 << 20

WORK = "/work"
HANDOUT = "/work/task"
HOME = "/home/agent"
DATA_HOME = "/home/data"
# Read-only and empty, since an agent may load settings and plugins from it.
CONFIG_HOME = "/opt/nxrev/config"
EMPTY_FILES = (f"{CONFIG_HOME}/opencode/.gitignore",)  # OpenCode insists on writing this one
# The programs here hand their work to the shell's part. They come first on an agent's PATH.
WRAPPERS = "/opt/nxrev/bin"
SHELL = f"{WRAPPERS}/bash"
TIMEOUT_VARIABLE = "NXREV_TIMEOUT_MS"  # how an agent gives SHELL a limit other than the default
AGENTS = "/opt/agents"  # a folder for each, by its name
PYTHON_COMMAND = ("/usr/bin/python3", "-I", "-S", "-B")

SHELL_LINK = "/run/link/socket"
SHELL_SOCKET = f"{HOME}/shell.socket"
PROXY_SOCKET = "/run/proxy/socket"
GRADER_SOCKET = "/run/grader/socket"
GHIDRA_SOCKET = "/run/ghidra/socket"
# An agent may speak TCP only, so each service gets a port on the agent's own loopback.
PROXY_PORT, GRADER_PORT, GHIDRA_PORT = 8400, 8401, 8402

COMMAND_SECONDS = 120  # unless the model asks for more
HEARTBEAT_SECONDS = 1
MAX_MEMORY = 4096 * MIB  # of one command, all its processes together
MAX_PROCESSES = 256  # threads included
MAX_OUTPUT = 8 * MIB
MAX_FILE = 256 * MIB
MAX_EVENT = 32 * MIB  # one line of the agent's output


class Scratch(NamedTuple):
    """A fresh in-memory folder from which nothing can be executed."""

    path: str
    mib: int
    writers: tuple[str, ...]
    readers: tuple[str, ...] = ()
    readers_path: str | None = None  # if they have it at another place

    def path_for(self, part: str) -> str:
        return (part in self.readers and self.readers_path) or self.path


# Not at /work: on `local`, the decompiler's own code keeps its path, which may be under that.
_WORK_FOR_IMPORTS = "/run/work"
DECOMPILER_ARGUMENTS = (
    *("-m", "nxrev_ghidra", "--socket", GHIDRA_SOCKET),
    *("--work", _WORK_FOR_IMPORTS, "--work-as", WORK, HANDOUT),
)

# Parents come before the folders inside them. The shell is never a mere reader, because some
# Docker engines drop `noexec` from a volume when they mount it read-only.
SCRATCH = {
    "work": Scratch(WORK, 512, ("agent", "shell"), ("ghidra",), _WORK_FOR_IMPORTS),
    "tmp": Scratch("/tmp", 512, ("agent", "shell")),
    "shm": Scratch("/dev/shm", 64, ("shell",)),
    "home": Scratch(HOME, 256, ("agent",)),
    "data": Scratch(f"{DATA_HOME}/opencode", 256, ("agent",)),
    # Apart from `data`, so that a flood of output cannot fill OpenCode's own disk.
    "output": Scratch(f"{DATA_HOME}/opencode/tool-output", 512, ("agent", "shell")),
    "link": Scratch("/run/link", 1, ("agent", "shell")),
    "ghidra": Scratch("/run/ghidra", 1, ("ghidra",), ("agent",)),
    "analysis": Scratch("/tmp", 1024, ("ghidra",)),
}

SHELL_ENVIRONMENT = {
    "PATH": "/usr/bin",
    "HOME": WORK,
    "TERM": "dumb",
    "MAGIC": "/usr/share/misc/magic.mgc",
    "OPENBLAS_NUM_THREADS": "1",  # numpy would start a thread for each core of the machine
    "PYTHONUTF8": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
}


def python_command(module: str) -> list[str]:
    return [*PYTHON_COMMAND, "-m", f"nxrev_runner.sandbox.inside.{module}"]
