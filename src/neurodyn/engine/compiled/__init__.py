"""The code that Numba compiles. Python reaches it only through `native.loader.load`."""
