"""Benchmarks of the training step against the hardware's floor and against PyTorch."""
