# PyPI's PyTorch would bring 3 GB of CUDA. Mooncake needs the two Debian libraries.
debian_install libibverbs1 libnuma1 git
conda_install python=3.13 'pytorch=2.14.1=cpu_mkl*' numpy=2.5.4 pip setuptools
pip_install
# The tests' worker loads no CUDA kernel.
find "$prefix/lib/python3.13/site-packages/vllm" -name '*.so' -delete
