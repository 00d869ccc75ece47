//! The optimised engine against the reference interpreter.

mod caches;
mod convolutions;
mod elementwise;
mod generator;
mod harness;
mod large;
mod loops;
mod matmuls;
mod nests;
mod random_graphs;
mod rewrites;
mod round_trips;
mod runs;
mod scaled;
mod special;
mod threads;
