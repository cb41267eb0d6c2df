# What gives tests a network of their own.
debian_install util-linux iproute2
