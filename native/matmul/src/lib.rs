//! Batches of matmuls, `[m, k] × [k, n]`, after BLIS (Van Zee and van de Geijn, 2015) and rten.
//!
//! Three things vary, and each is chosen when the graph is compiled:
//!
//! - An [`Operand`] says where a matrix is, or which loop nest computes it. It is read a block at a
//!   time, so a convolution's patches and widened weights never exist as a whole.
//! - The microkernel, by type and instruction set, keeps a *tile* of the result in registers: a
//!   few rows by a few vectors, BLIS's MR × NR.
//! - The strategy, by shape and layout, cuts the work into blocks that fit the host's caches.
//!
//! A *pass* adds up `depth` terms (BLIS's KC) for a block of the right operand, which stays in the
//! second-level cache as *panels* one tile wide. A tile's rows of the left operand stay in the first
//! while it goes across them. Finished rows go through a loop nest, the epilogue, while they are hot.
//!
//! The order of each sum follows from the strategy alone. Tasks may follow the thread count, since
//! they cut the inner axis only where a pass or a part ends.

mod attention;
mod block;
mod blocked_sums;
mod blocking;
mod by_passes;
mod encoding;
mod interleaved;
mod matmul;
mod microkernel;
mod multiplier;
mod operand;
mod packer;
mod packing;
mod pairwise;
mod parcels;
mod partial;
mod plan;
mod scaled;
mod scratch;
mod shared_panels;
mod shuffles;
mod skipping;
mod slices;
mod sources;
mod strategy;
mod subnormals;
mod tasks;
mod widening;
mod winograd;

pub use attention::{Attention, Stage};
pub use encoding::{multiplies_narrow_integers, pairs_bf16, widens};
pub use interleaved::reads_interleaved;
pub use matmul::Matmul;
pub use operand::{Matrices, Operand, Source};
pub use packer::Packer;
pub use scaled::{Format, ScaledMatmul, takes_scales};
pub use shared_panels::SharedPanels;
pub use slices::{Strided, multiply_into};
pub use strategy::{reads_bf16_pairs, reads_narrow};
pub use winograd::{Images, Winograd};
