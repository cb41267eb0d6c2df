# The race detector needs the C compiler.
debian_install gcc libc6-dev
