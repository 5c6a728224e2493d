"""The episode's objects: which is which, where each is, what hides what, and what was done to them."""
