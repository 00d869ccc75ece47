//! Fourier transforms of many rows, with one row in each lane. No step then moves anything between lanes,
//! so every prime factor runs at full width, where a library that takes a row at a time falls back to
//! scalars. Each factor is one pass of Stockham's algorithm, which goes back and forth between two
//! buffers and leaves its result in order (Van Loan, "Computational Frameworks for the FFT").

use crate::butterflies::{Lanes, Pair, Pass};
use crate::field::{Real, copy_transposed, load, splats, store};
use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Simd, SimdBase};
use rexla_kernels::with_simd;
use rexla_solvers::Transform;
use rexla_tensor::DType;
use std::f64::consts::TAU;

/// The widest vector.
const VECTOR_BYTES: usize = 64;
/// A factor costs each element as many multiply-adds, so a greater one is quicker as a convolution.
const GREATEST_FACTOR: usize = 160;
/// The library has vectorised butterflies up to this factor, and then loses only on short real rows.
const GREATEST_IN_LIBRARY: usize = 11;
const LONGEST_SMOOTH: usize = 256;
const LONGEST: usize = 8192;

pub struct Stockham {
    transform: Transform,
    /// Of the complex transform. A real row of even length is taken as half as many complex numbers.
    length: usize,
    factors: Vec<usize>,
    /// The cosine and sine of each root of unity, for the whole length and in this direction.
    roots: Vec<[f64; 2]>,
    single_roots: Vec<[f32; 2]>,
}

impl Stockham {
    /// If that is the quicker way.
    pub fn new(transform: Transform, rows: usize) -> Option<Self> {
        let Transform { length: whole, is_real, inverse, .. } = transform;
        let length = if is_real && whole.is_multiple_of(2) { whole / 2 } else { whole };
        let (mut factors, mut rest) = (Vec::new(), length);
        for factor in [4, 2].into_iter().chain((3..=GREATEST_FACTOR).step_by(2)) {
            while rest.is_multiple_of(factor) {
                factors.push(factor);
                rest /= factor;
            }
        }
        let is_smooth = factors.iter().all(|&factor| factor <= GREATEST_IN_LIBRARY);
        let longest = match (is_smooth, is_real) {
            (false, _) => LONGEST,
            (true, true) => LONGEST_SMOOTH,
            (true, false) => 0,
        };
        if rest > 1 || length > longest || 2 * rows < Self::rows_at_once(transform) {
            return None;
        }
        let roots = Vec::from_iter((0..whole).map(|k| root_of_unity(k, whole, inverse)));
        let single_roots = roots.iter().map(|root| root.map(|x| x as f32)).collect();
        Some(Self { transform, length, factors, roots, single_roots })
    }

    pub fn rows_at_once(transform: Transform) -> usize {
        VECTOR_BYTES / transform.precision.width()
    }

    pub fn scratch_bytes(&self) -> usize {
        3 * 2 * (self.length + 1) * VECTOR_BYTES
    }

    pub fn run(&self, rows: &[u8], out: &mut [u8], scratch: &mut [u8]) {
        match self.transform.precision {
            DType::F32 => with_simd!(simd => self.run_as(
                simd, &self.single_roots, cast_slice(rows), cast_slice_mut(out), cast_slice_mut(scratch)
            )),
            _ => with_simd!(simd => self.run_as(
                simd, &self.roots, cast_slice(rows), cast_slice_mut(out), cast_slice_mut(scratch)
            )),
        }
    }

    #[inline(always)]
    fn run_as<S: Simd, T: Real>(
        &self,
        simd: S,
        roots: &[[T; 2]],
        rows: &[T],
        out: &mut [T],
        scratch: &mut [T],
    ) {
        let Transform { length: whole, is_real, inverse, .. } = self.transform;
        let (n, lanes, half) = (self.length, T::Vector::<S>::LEN, 2 * (whole / 2 + 1));
        let [read, written] = match (is_real, inverse) {
            (false, _) => [2 * whole; 2],
            (true, false) => [whole, half],
            (true, true) => [half, whole],
        };
        let mut parts = scratch.chunks_mut(2 * (n + 1) * lanes).map(|data| Lanes { simd, data });
        let [mut x, mut y, mut spare] = [(); 3].map(|()| parts.next().expect("there are three"));
        for (rows, out) in rows.chunks(read * lanes).zip(out.chunks_mut(written * lanes)) {
            let count = rows.len() / read;
            if count < lanes {
                x.data.fill(T::zero());
            }
            copy_transposed(rows, x.data, [count, read], [read, lanes]);
            if is_real {
                self.before_real(roots, &mut x);
            }
            let mut stride = 1;
            for &factor in &self.factors {
                let pass = Pass { roots, step: whole / n, stride, count: n / stride / factor };
                match factor {
                    2 => pass.of_two(&x, &mut y),
                    4 => pass.of_four(&x, &mut y, inverse),
                    3 => pass.of_small::<S, 1>(&x, &mut y),
                    5 => pass.of_small::<S, 2>(&x, &mut y),
                    _ => pass.of_odd(factor, &x, &mut y, &mut spare),
                }
                (x, y, stride) = (y, x, stride * factor);
            }
            if is_real {
                self.after_real(roots, &mut x);
            }
            if inverse {
                let scale = T::rounded(1.0 / whole as f64);
                x.data[..written * lanes].iter_mut().for_each(|x| *x *= scale);
            }
            copy_transposed(x.data, out, [written, count], [lanes, written]);
        }
    }

    /// Makes a real row, or half a spectrum, into what the complex transform takes.
    #[inline(always)]
    fn before_real<S: Simd, T: Real>(&self, roots: &[[T; 2]], x: &mut Lanes<S, T>) {
        let (n, [zero]) = (self.length, splats(x.simd, [T::zero()]));
        // A real signal's spectrum has no imaginary part at its ends.
        match (n < self.transform.length, self.transform.inverse) {
            (true, false) => {}
            (true, true) => {
                x.set(0, Pair(x.get(0).0, zero));
                x.set(n, Pair(x.get(n).0, zero));
                x.untangle(n, roots, T::one(), true);
            }
            (false, false) => {
                for k in (0..n).rev() {
                    x.set(k, Pair(load(x.simd, x.data, k * T::Vector::<S>::LEN), zero));
                }
            }
            (false, true) => {
                x.set(0, Pair(x.get(0).0, zero));
                for k in 1..=n / 2 {
                    x.set(n - k, x.get(k).conjugate());
                }
            }
        }
    }

    #[inline(always)]
    fn after_real<S: Simd, T: Real>(&self, roots: &[[T; 2]], x: &mut Lanes<S, T>) {
        let n = self.length;
        match (n < self.transform.length, self.transform.inverse) {
            (true, false) => {
                x.set(n, x.get(0));
                x.untangle(n, roots, T::rounded(0.5), false);
            }
            (false, true) => {
                for k in 0..n {
                    store(x.get(k).0, x.data, k * T::Vector::<S>::LEN);
                }
            }
            _ => {}
        }
    }
}

/// Exact at every quarter turn.
fn root_of_unity(k: usize, length: usize, inverse: bool) -> [f64; 2] {
    let quarters = (8 * k + length) / (2 * length);
    let rest = (4 * k) as f64 - (quarters * length) as f64;
    let (sin, cos) = (TAU * rest / (4 * length) as f64).sin_cos();
    let [cos, sin] = [[cos, sin], [-sin, cos], [-cos, -sin], [sin, -cos]][quarters % 4];
    [cos, if inverse { sin } else { -sin }]
}
