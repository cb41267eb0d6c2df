# PyPI's PyTorch would bring 3 GB of CUDA.
conda_install python=3.13 'pytorch=2.14.1=cpu_mkl*' numpy=2.5.4
pip_install
