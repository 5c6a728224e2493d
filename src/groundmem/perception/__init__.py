"""What is where in the cameras' images. It is fed by frames alone."""
