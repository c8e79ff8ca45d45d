"""Take from this process, and all that it starts, every way to run code from data.

The mounts do the rest: whatever is writable, or holds the task, is `noexec`, and /proc
is read-only.
"""

import ctypes
import errno
import os
from typing import NamedTuple

# Anything else fails with ENOSYS. Among the absent: memfd_create, ptrace, process_vm_writev,
# userfaultfd, io_uring, shmat, pkey_mprotect, personality, socket, connect, unshare, mount, and
# clone3, whose flags a filter cannot read (libc then uses clone).
_ALLOWED = """
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek sendfile splice
    tee copy_file_range open openat creat close close_range dup dup2 dup3 pipe pipe2 fcntl flock
    ioctl fsync fdatasync truncate ftruncate fallocate fadvise64 readahead stat fstat lstat
    newfstatat statx statfs fstatfs access faccessat faccessat2 getdents getdents64 getcwd chdir
    fchdir mkdir mkdirat rmdir rename renameat renameat2 link linkat unlink unlinkat readlink
    readlinkat chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat umask utime utimes
    utimensat getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr
    brk munmap mremap msync madvise mincore membarrier
    fork vfork execve exit exit_group wait4 waitid kill tkill tgkill pidfd_open pidfd_send_signal
    getpid getppid gettid getpgid getpgrp getsid setpgid setsid getuid geteuid getgid getegid
    getresuid getresgid getgroups capget getrlimit setrlimit getrusage getpriority times
    set_tid_address set_robust_list rseq futex arch_prctl prctl seccomp
    sched_yield sched_getaffinity sched_getparam sched_getscheduler sched_get_priority_max
    sched_get_priority_min getcpu uname sysinfo getrandom
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
    sigaltstack restart_syscall pause alarm getitimer setitimer timer_create timer_settime
    timer_gettime timer_delete time gettimeofday clock_gettime clock_getres clock_nanosleep
    nanosleep select pselect6 poll ppoll epoll_create epoll_create1 epoll_ctl epoll_wait
    epoll_pwait eventfd eventfd2 accept4 sendto recvfrom sendmsg recvmsg shutdown getsockname
    getpeername getsockopt
"""
# Links and pipes in the work folder would lead the agent's file tools elsewhere, or hang them.
_NOT_PERMITTED = "symlink symlinkat mknod mknodat"

_PROT_WRITE, _PROT_EXEC = 0x2, 0x4
_MAP_SHARED, _MAP_ANONYMOUS = 0x1, 0x20
_CLONE_NEW_NAMESPACES = 0x7E020000


class Masked(NamedTuple):
    """Holds when `argument & mask == value`."""

    argument: int
    mask: int
    value: int


# A call is allowed when all the conditions of one of its rows hold.
_ALLOWED_IF: tuple[tuple[str, tuple[Masked, ...]], ...] = (
    ("mmap", (Masked(2, _PROT_EXEC, 0),)),
    # Code is a private, read-only view of a file. A shared one could have a writable twin.
    (
        "mmap",
        (
            Masked(2, _PROT_EXEC | _PROT_WRITE, _PROT_EXEC),
            Masked(3, _MAP_SHARED | _MAP_ANONYMOUS, 0),
        ),
    ),
    ("mprotect", (Masked(2, _PROT_EXEC, 0),)),
    ("clone", (Masked(0, _CLONE_NEW_NAMESPACES, 0),)),
    ("socketpair", (Masked(0, 0xFF, 1), Masked(1, 0xF, 1))),  # a Unix stream: it has one peer
    ("prlimit64", (Masked(0, 0xFFFFFFFF, 0),)),  # its own limits, not the shell server's
)

_SET_DUMPABLE = 4
_ALLOW, _ERRNO, _MASKED_EQUAL = 0x7FFF0000, 0x00050000, 7


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def filter_system_calls() -> None:
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ctypes.c_uint32(_ERRNO | errno.ENOSYS)))
    rules = [
        *((_ALLOW, name, ()) for name in _ALLOWED.split()),
        *((_ERRNO | errno.EPERM, name, ()) for name in _NOT_PERMITTED.split()),
        *((_ALLOW, name, conditions) for name, conditions in _ALLOWED_IF),
    ]
    for action, name, conditions in rules:
        number = library.seccomp_syscall_resolve_name(name.encode())
        if number < 0:
            continue  # not on this processor, or newer than the library: it stays denied
        comparisons = (_Comparison * len(conditions))(
            *(
                _Comparison(each.argument, _MASKED_EQUAL, each.mask, each.value)
                for each in conditions
            )
        )
        status = library.seccomp_rule_add_array(
            context, ctypes.c_uint32(action), number, len(conditions), comparisons
        )
        _require(status, f"the seccomp rule for {name}")
    _require(library.seccomp_load(context), "the seccomp filter")


def hide_from_children() -> None:
    """Keep this process's memory and descriptors out of their /proc."""
    ctypes.CDLL(None).prctl(_SET_DUMPABLE, 0, 0, 0, 0)


def _require(status: int, what: str) -> None:
    if status < 0:
        raise SystemExit(f"the kernel refused {what}: {os.strerror(-status)}")
