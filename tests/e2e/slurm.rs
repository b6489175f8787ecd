//! Studies on a real Slurm cluster.
