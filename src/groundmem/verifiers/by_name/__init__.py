"""Grasps and placements of things that nobody pointed out. The work runs off the control thread."""
