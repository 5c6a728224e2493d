"""The wire protocols that the proxy speaks, a file each."""
