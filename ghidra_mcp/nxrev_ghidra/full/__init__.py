"""The full Ghidra, through pyghidra. All but `engine` import Java classes, so they need its JVM."""
