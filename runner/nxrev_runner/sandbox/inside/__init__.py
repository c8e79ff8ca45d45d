"""What runs inside the box, and what builds its root. Standard library only.

The box has three parts that cannot see each other's processes: the agent, its shell,
and the decompiler. They share only the folders in `layout`.
"""
