# On a newer Python, Dynamo depends on a package that PyPI lacks.
conda_install python=3.10.22
pip_install
