"""Private. Errors, files, child processes and downloads. It knows nothing of compilers."""
