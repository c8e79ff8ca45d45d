"""Figures over many audits."""
