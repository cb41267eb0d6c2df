debian_install chromium fonts-dejavu-core fonts-liberation
