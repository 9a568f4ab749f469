"""Gauntlet's side of a RAMPART run. It reports what happened; Gauntlet decides what that means."""
