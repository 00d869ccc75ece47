//! The optimised engine against the reference interpreter.

mod elementwise;
mod generator;
mod harness;
mod large;
mod random_graphs;
mod round_trips;
mod runs;
