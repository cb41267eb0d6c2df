debian_install slurmctld slurmd slurm-client munge
