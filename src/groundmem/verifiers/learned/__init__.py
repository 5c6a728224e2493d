"""The learned verifier: a small head on a frozen encoder, with its examples and its training."""
