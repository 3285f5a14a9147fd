"""The shipped 8-bit networks on our own kernels, which are quicker than ONNX Runtime on most of x86.

They gain by finishing each product, sum and gate while the convolution's result is still in registers.
"""
