"""Finding things from their names: a detector says what fits a name, and motion says what was carried."""
