"""The files that the agent is given: downloaded, unpacked and cached."""
