"""scripts/gpu-check. It travels in its own pack, so it needs only the standard library."""
