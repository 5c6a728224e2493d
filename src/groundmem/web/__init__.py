"""The inspector: a store's memories, episodes and decisions, in a browser or in Rerun."""
