"""Making the learned verifier: collecting labelled events, fitting its head, and measuring it."""
