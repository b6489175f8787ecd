//! Running jobs on a Slurm cluster.
