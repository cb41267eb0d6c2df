conda_install 'llama.cpp=9222=cpu_mkl*'
link llama-server
