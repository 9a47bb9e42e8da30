"""Training many stages at once: on the devices of one machine, or as Slurm jobs."""
