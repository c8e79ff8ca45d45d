"""The engines that can serve the agent's decompiler tools."""
