"""TorchInductor: the kernels that torch.compile and AOTInductor call, and what each was made from."""
