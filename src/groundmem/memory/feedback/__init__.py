"""What outcomes teach: utility, risk and staleness, and the decision cards that they refer to."""
