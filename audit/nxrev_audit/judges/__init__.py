"""Models that give a second opinion on a run."""
