"""The default engine: our own analysis around Ghidra's C++ decompiler, without Java."""
