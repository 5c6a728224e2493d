"""The inspector: a read-only view of a store, in a browser or in Rerun."""
