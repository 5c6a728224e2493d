"""The tables, the writes, and the two databases that hold them."""
