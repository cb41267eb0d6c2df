conda_install kubernetes-server=1.34.3 etcd=3.4.16
link kube-apiserver etcd
