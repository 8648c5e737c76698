"""Private. Starts Ray, and sends batches of work to its actors. It knows nothing of compilers."""
