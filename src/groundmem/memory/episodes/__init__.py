"""What stored episodes tell: each attempt, where things were left, and what keeps happening."""
