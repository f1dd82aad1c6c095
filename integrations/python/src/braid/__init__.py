"""Reliable streams over all of a host's NICs. The PyTorch backend is `braid.torch`."""
