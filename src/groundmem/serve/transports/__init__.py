"""The ways in which messages travel, a file each. Each has a function `serve`, and a `Channel`."""
