conda_install python=3.12.15
pip_install
