"""Private. What a linker, a linker script or the hardware may rely on in an object.

No run is needed to see a breach of it, and a run often would not show one.
"""
