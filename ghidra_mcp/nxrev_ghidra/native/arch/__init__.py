"""Each instruction set, with the idioms of its compilers."""
