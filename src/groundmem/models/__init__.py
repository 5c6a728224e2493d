"""Models from outside: point trackers, encoders and the chat client."""
