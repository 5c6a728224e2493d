"""Looking after a store: reports, copies, exports, pruning and repair."""
