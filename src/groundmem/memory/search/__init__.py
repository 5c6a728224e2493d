"""Finding memories by words, meaning, image, place and time. Unlike a recall, a search leaves no card."""
