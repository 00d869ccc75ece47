//! Sizes past which a graph is refused. They also bound every recursion over a graph.

pub const RANK: usize = 32;
/// Of regions inside regions, and of tuples inside tuples.
pub const NESTING: usize = 64;
/// In a module, after inlining.
pub const INSTRUCTIONS: usize = 5_000_000;
/// Of a name or a file path, in bytes.
pub const NAME: usize = 64 << 10;
