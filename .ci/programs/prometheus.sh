conda_install prometheus=2.34.0
link prometheus
