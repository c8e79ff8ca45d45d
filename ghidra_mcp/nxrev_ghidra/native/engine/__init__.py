"""From the analysis to C, through the decompiler's console."""
