"""Measures jobs for their WorkHistory, and turns what it holds into what pacing is told."""
