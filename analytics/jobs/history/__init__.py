"""Abnormalities in versioned records."""

from analytics.jobs.history.rules import Change, Decrease, Duplicate, Gap, Jump, Revert, Rule
from analytics.jobs.history.timeline import Timeline

__all__ = ["Change", "Decrease", "Duplicate", "Gap", "Jump", "Revert", "Rule", "Timeline"]
