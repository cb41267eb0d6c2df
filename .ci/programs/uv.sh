conda_install uv=0.12.21
link uv
