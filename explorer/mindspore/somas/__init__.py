"""SOMAS: fixed offsets for tensors whose lifetimes are known before they run."""
