"""Runs the benchmarks beside their MPI twins, and compares them. bench/run is the command."""
