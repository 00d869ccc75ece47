//! Measures the most that this host can do, on all of the engine's threads.

use crate::with_simd;
use fearless_simd::{Simd, SimdBase, SimdFloat};
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{Buffer, OutOfMemory};
use std::hint::black_box;
use std::time::{Duration, Instant};

/// On a shared machine, a second core can be missing for a tenth of a second at a time.
const MEASURING: Duration = Duration::from_millis(200);
const FEWEST_TRIES: usize = 5;
/// Enough independent sums to hide the latency of a multiply-add.
const SUMS: usize = 12;
const ITERATIONS: usize = 50_000;
const TASKS_PER_THREAD: usize = 32;
/// More than most caches hold.
const STREAMED_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Peaks {
    /// In f32.
    pub flops_per_second: f64,
    /// From main memory.
    pub bytes_per_second: f64,
}

impl Peaks {
    pub fn measure() -> Result<Self, OutOfMemory> {
        Ok(Self { flops_per_second: arithmetic(), bytes_per_second: memory()? })
    }
}

fn best_rate(amount: usize, mut run: impl FnMut()) -> f64 {
    let (since, mut best) = (Instant::now(), Duration::MAX);
    for _ in (0..).take_while(|&tries| tries < FEWEST_TRIES || since.elapsed() < MEASURING) {
        let start = Instant::now();
        run();
        best = best.min(start.elapsed());
    }
    amount as f64 / best.as_secs_f64()
}

fn arithmetic() -> f64 {
    let task = || with_simd!(simd => multiply_add(simd));
    let tasks = TASKS_PER_THREAD * parallel::threads_for(Work::MAX);
    best_rate(tasks * task(), || parallel::for_each(Work::MAX, 0..tasks, |_| _ = task()))
}

/// Gives the operations that it did.
#[inline(always)]
fn multiply_add<S: Simd>(simd: S) -> usize {
    let half = black_box(S::f32s::splat(simd, 0.5));
    let mut sums = black_box([half; SUMS]);
    for _ in 0..ITERATIONS {
        for sum in &mut sums {
            *sum = sum.mul_add(half, half);
        }
    }
    black_box(sums);
    2 * ITERATIONS * SUMS * S::f32s::LEN
}

/// The better of reading alone, and of reading and writing back.
fn memory() -> Result<f64, OutOfMemory> {
    let mut buffer = Buffer::zeroed(STREAMED_BYTES)?;
    let (words, task): (&mut [u32], _) = (bytemuck::cast_slice_mut(&mut buffer), 1 << 18);
    let updating = best_rate(2 * STREAMED_BYTES, || {
        parallel::for_each(Work::MAX, words.chunks_mut(task), |words| {
            with_simd!(_ => words.iter_mut().for_each(|word| *word += 1));
        });
    });
    let reading = best_rate(STREAMED_BYTES, || {
        parallel::for_each(Work::MAX, words.chunks(task), |words| {
            black_box(with_simd!(_ => words.iter().fold(0, |all, word| all ^ word)));
        });
    });
    Ok(updating.max(reading))
}
