"""From IR with explicit memory to LLVM IR: host code, CPU kernels and GPU kernels."""
