//! Fourier transforms of many rows, with one row in each lane. No step then moves anything between lanes,
//! so every prime factor runs at full width, where a library that takes a row at a time falls back to
//! scalars. Each factor is one pass of Stockham's algorithm, which goes back and forth between two
//! buffers and leaves its result in order (Van Loan, "Computational Frameworks for the FFT", 2.3).

use crate::field::{Real, copy_transposed, load, splats, store};
use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Simd, SimdBase, SimdFloat};
use rexla_kernels::with_simd;
use rexla_solvers::Transform;
use rexla_tensor::DType;
use std::f64::consts::TAU;
use std::ops::{Add, Sub};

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
                x.data[..written * lanes].iter_mut().for_each(|x| *x = *x * scale);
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

/// The real and the imaginary parts of one element of several rows.
struct Pair<S: Simd, T: Real>(T::Vector<S>, T::Vector<S>);

impl<S: Simd, T: Real> Copy for Pair<S, T> {}

impl<S: Simd, T: Real> Clone for Pair<S, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Simd, T: Real> Add for Pair<S, T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl<S: Simd, T: Real> Sub for Pair<S, T> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1)
    }
}

impl<S: Simd, T: Real> Pair<S, T> {
    #[inline(always)]
    fn conjugate(self) -> Self {
        Self(self.0, -self.1)
    }

    #[inline(always)]
    fn times(self, simd: S, root: [T; 2]) -> Self {
        let [cos, sin] = splats(simd, root);
        Self(self.0.mul_sub(cos, self.1 * sin), self.0.mul_add(sin, self.1 * cos))
    }

    #[inline(always)]
    fn plus_multiple(self, factor: T::Vector<S>, other: Self) -> Self {
        Self(other.0.mul_add(factor, self.0), other.1.mul_add(factor, self.1))
    }

    /// This plus i times the other, and minus.
    #[inline(always)]
    fn beside_turned(self, other: Self) -> [Self; 2] {
        [Self(self.0 - other.1, self.1 + other.0), Self(self.0 + other.1, self.1 - other.0)]
    }
}

/// A vector of real parts and one of imaginary parts, for each element in turn.
struct Lanes<'a, S, T> {
    simd: S,
    data: &'a mut [T],
}

impl<S: Simd, T: Real> Lanes<'_, S, T> {
    #[inline(always)]
    fn get(&self, at: usize) -> Pair<S, T> {
        let lanes = T::Vector::<S>::LEN;
        let both = &self.data[2 * at * lanes..][..2 * lanes];
        Pair(load(self.simd, both, 0), load(self.simd, both, lanes))
    }

    #[inline(always)]
    fn set(&mut self, at: usize, pair: Pair<S, T>) {
        let lanes = T::Vector::<S>::LEN;
        let both = &mut self.data[2 * at * lanes..][..2 * lanes];
        store(pair.0, both, 0);
        store(pair.1, both, lanes);
    }

    /// Turns the transform of a real row's `n` pairs into half of its own spectrum, or back.
    #[inline(always)]
    fn untangle(&mut self, n: usize, roots: &[[T; 2]], scale: T, inverse: bool) {
        for (k, &root) in roots[..=n / 2].iter().enumerate() {
            let (a, b) = (self.get(k), self.get(n - k).conjugate());
            let (a, b) = (Pair(a.0 * scale, a.1 * scale), Pair(b.0 * scale, b.1 * scale));
            let [plus, minus] = (a + b).beside_turned((a - b).times(self.simd, root));
            let (own, mirrored) = if inverse { (plus, minus) } else { (minus, plus) };
            self.set(k, own);
            self.set(n - k, mirrored.conjugate());
        }
    }
}

/// For each j under `count` and q under `stride`, a butterfly of p points takes the elements
/// q + stride × (j + k × count), and gives q + stride × (p × j + k), turned by root j × k × stride.
struct Pass<'a, T> {
    roots: &'a [[T; 2]],
    /// Between the roots of the complex transform's length.
    step: usize,
    stride: usize,
    count: usize,
}

impl<T: Real> Pass<'_, T> {
    #[inline(always)]
    fn read<S: Simd>(&self, x: &Lanes<S, T>, [j, q]: [usize; 2], k: usize) -> Pair<S, T> {
        x.get(q + self.stride * (j + k * self.count))
    }

    #[inline(always)]
    fn write<S: Simd>(
        &self,
        y: &mut Lanes<S, T>,
        p: usize,
        [j, q]: [usize; 2],
        k: usize,
        pair: Pair<S, T>,
    ) {
        let root = j * k * self.stride * self.step;
        let pair = if j == 0 || k == 0 { pair } else { pair.times(y.simd, self.roots[root]) };
        y.set(q + self.stride * (p * j + k), pair);
    }

    #[inline(always)]
    fn of_two<S: Simd>(&self, x: &Lanes<S, T>, y: &mut Lanes<S, T>) {
        for j in 0..self.count {
            for at in (0..self.stride).map(|q| [j, q]) {
                let (a, b) = (self.read(x, at, 0), self.read(x, at, 1));
                self.write(y, 2, at, 0, a + b);
                self.write(y, 2, at, 1, a - b);
            }
        }
    }

    #[inline(always)]
    fn of_four<S: Simd>(&self, x: &Lanes<S, T>, y: &mut Lanes<S, T>, inverse: bool) {
        let [second, fourth] = if inverse { [1, 3] } else { [3, 1] };
        for j in 0..self.count {
            for at in (0..self.stride).map(|q| [j, q]) {
                let (a, c) = (self.read(x, at, 0), self.read(x, at, 2));
                let (b, d) = (self.read(x, at, second), self.read(x, at, fourth));
                let [plus, minus] = (a - c).beside_turned(b - d);
                self.write(y, 4, at, 0, (a + c) + (b + d));
                self.write(y, 4, at, 1, plus);
                self.write(y, 4, at, 2, (a + c) - (b + d));
                self.write(y, 4, at, 3, minus);
            }
        }
    }

    /// As `of_odd` for a factor of 2 × HALF + 1, in registers.
    #[inline(always)]
    fn of_small<S: Simd, const HALF: usize>(&self, x: &Lanes<S, T>, y: &mut Lanes<S, T>) {
        let (p, turn) = (2 * HALF + 1, self.count * self.stride * self.step);
        let [zero] = splats(x.simd, [T::zero()]);
        for j in 0..self.count {
            for at in (0..self.stride).map(|q| [j, q]) {
                let first = self.read(x, at, 0);
                let (mut total, mut parts) = (first, [[first, Pair(zero, zero)]; HALF]);
                for k in 1..=HALF {
                    let (a, b) = (self.read(x, at, k), self.read(x, at, p - k));
                    total = total + (a + b);
                    for (r, [even, odd]) in (1..).zip(&mut parts) {
                        let [cos, sin] = splats(x.simd, self.roots[r * k % p * turn]);
                        (*even, *odd) =
                            (even.plus_multiple(cos, a + b), odd.plus_multiple(sin, a - b));
                    }
                }
                self.write(y, p, at, 0, total);
                for (r, [even, odd]) in (1..).zip(parts) {
                    let [plus, minus] = even.beside_turned(odd);
                    self.write(y, p, at, r, plus);
                    self.write(y, p, at, p - r, minus);
                }
            }
        }
    }

    /// Points k and p - k have conjugate roots, so their sum takes the cosine and their difference the
    /// sine, for results r and p - r at once.
    #[inline(always)]
    fn of_odd<S: Simd>(
        &self,
        p: usize,
        x: &Lanes<S, T>,
        y: &mut Lanes<S, T>,
        spare: &mut Lanes<S, T>,
    ) {
        const AT_ONCE: usize = 2;
        let (turn, [zero]) = (self.count * self.stride * self.step, splats(x.simd, [T::zero()]));
        for j in 0..self.count {
            for at in (0..self.stride).map(|q| [j, q]) {
                let first = self.read(x, at, 0);
                let mut total = first;
                for k in 1..=p / 2 {
                    let (a, b) = (self.read(x, at, k), self.read(x, at, p - k));
                    spare.set(2 * k - 2, a + b);
                    spare.set(2 * k - 1, a - b);
                    total = total + (a + b);
                }
                self.write(y, p, at, 0, total);
                for lowest in (1..=p / 2).step_by(AT_ONCE) {
                    let (mut parts, mut angles) =
                        ([[first, Pair(zero, zero)]; AT_ONCE], [0; AT_ONCE]);
                    for k in 0..p / 2 {
                        let (sum, difference) = (spare.get(2 * k), spare.get(2 * k + 1));
                        for (r, ([even, odd], angle)) in
                            (lowest..).zip(parts.iter_mut().zip(&mut angles))
                        {
                            *angle += r * turn;
                            *angle = (*angle).min(angle.wrapping_sub(p * turn));
                            let [cos, sin] = splats(x.simd, self.roots[*angle]);
                            (*even, *odd) =
                                (even.plus_multiple(cos, sum), odd.plus_multiple(sin, difference));
                        }
                    }
                    for (r, [even, odd]) in (lowest..=p / 2).zip(parts) {
                        let [plus, minus] = even.beside_turned(odd);
                        self.write(y, p, at, r, plus);
                        self.write(y, p, at, p - r, minus);
                    }
                }
            }
        }
    }
}
