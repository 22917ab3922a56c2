"""Faster evaluations of the layers' equations, built from PyTorch's own operators.

A layer states its equation once, and that statement is what TorchScript, tracing and `torch.compile` see. In eager
mode it hands the heavy part to a kernel here.
"""
