"""Private. Starting Ray, the actors that hold LLVM, and sharing work among them."""
