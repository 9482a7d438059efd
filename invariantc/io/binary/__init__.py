"""Binary formats. Each module lists a file's variables, and reads the one that is chosen."""
